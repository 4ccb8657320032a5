//! The core and the providers that a thread names.

use indexmap::IndexMap;
use itertools::Itertools;

use super::thread::{LineKind, Post, Section};
use crate::axis::{Axis, Component, Pick, Product, ProviderId, Selection, Selections, Version};
use crate::capture::Draft;
use crate::capture::words::{core_banner, product};
use crate::configuration::Requirements;
use crate::scenario::File;
use crate::text::{list, regex};

fn first_version(text: &str) -> Option<Version> {
    regex!(r"(?:^|[^\w.])v?([0-9]+\.[0-9]+(?:\.[0-9]+(?:-(?:alpha|beta|rc)[0-9]*)?)?)(?:$|[^\w.]|\.(?:\s|$))")
        .captures(text)?[1]
        .parse()
        .ok()
}

/// The ends of a range such as `1.8.0...1.9.1` or `1.8.0 to 1.9.1`.
fn version_range(text: &str) -> Option<(Version, Version)> {
    let range = regex!(
        r"v?([0-9]+\.[0-9]+(?:\.[0-9]+)?)(?: *(?:\.{2,3}|[-–…]|, *<=) *| (?:to|through) )v?([0-9]+\.[0-9]+(?:\.[0-9]+)?)"
    );
    let (_, [oldest, newest]) = range.captures(text)?.extract();
    Some((oldest.parse().ok()?, newest.parse().ok()?)).filter(|(oldest, newest)| oldest < newest)
}

/// What one post says. Of two statements on one program, the first counts.
#[derive(Default)]
struct Stated {
    core: Option<(Product, Version)>,
    /// By address, by name alone, or by no name for "the provider".
    providers: IndexMap<String, Version>,
    /// The names that the post itself calls providers, unlike a label such as "Helm: 3.14".
    provider_names: Vec<String>,
    /// The ranges in the section for versions. The oldest end is recorded as the program's version.
    ranges: Vec<(Version, Version)>,
}

impl Stated {
    fn of(post: &Post) -> Self {
        let mut stated = Self::default();
        let (section, whole) = (post.text(&[Section::Versions]), post.text(&[]));
        stated.core = core_banner(&section);
        stated.listed(&section);
        let mut heading = String::new();
        for line in post
            .lines
            .iter()
            .filter(|line| line.section == Section::Versions)
        {
            let range = version_range(&line.text);
            let text = match &range {
                Some(_) => regex!(r"\.{2,3}|[–…]").replace(&line.text, " "),
                None => line.text.as_str().into(),
            };
            stated.ranges.extend(range);
            match line.kind {
                LineKind::Heading => {
                    heading = text.to_lowercase();
                    stated.sentence(&text);
                }
                _ if stated.sentence(&text) || text.contains("provider") => {}
                _ => stated.bare(&heading, &text),
            }
        }
        stated.core = stated.core.take().or_else(|| core_banner(&whole));
        stated.listed(&whole);
        for line in whole.lines() {
            // A debug log lists the Go modules of the core in the form of providers.
            if !regex!(r"required_version|(?:github\.com|golang\.org)/\S+ v[0-9]").is_match(line) {
                stated.sentence(line);
            }
        }
        stated
    }

    /// Providers as `version` and `init` list them, old and new.
    fn listed(&mut self, text: &str) {
        let listing = regex!(
            r#"(?:provider[ .]|Install(?:ed|ing) |Using (?:previously-installed )?|provider\[")([a-z0-9][\w./-]*)"?\]?:? v([0-9]+\.[0-9]+\.[0-9]+(?:-[a-z0-9]+)?)|"(registry\.[\w./-]+)"(?:: | \{\s*version *= *)"([0-9][\w.-]*)""#
        );
        for found in listing.captures_iter(text) {
            let (_, [name, version]) = found.extract();
            self.provider(name, version.parse().ok());
        }
        let executable = regex!(r"terraform-provider-([a-z0-9-]+)_v([0-9]+\.[0-9]+\.[0-9]+)");
        for found in executable.captures_iter(text) {
            let (_, [name, version]) = found.extract();
            self.provider_names.push(name.to_owned());
            self.provider(name, version.parse().ok());
        }
    }

    fn provider(&mut self, name: &str, version: Option<Version>) {
        let name = name
            .parse::<ProviderId>()
            .map_or(name.to_lowercase(), |id| id.to_string());
        if let Some(version) = version {
            self.providers.entry(name).or_insert(version);
        }
    }

    /// "Terraform version: 1.5.7", "aws provider 5.1.0", "hashicorp/tls v4.2.0". Says whether there was any.
    fn sentence(&mut self, line: &str) -> bool {
        let statement = regex!(
            r#"(?i-u)(?:\b(terraform|opentofu|tofu)(?:[ _](?:core|cli))?|(?:([\w-]+) )?(provider)|terraform-provider-([a-z0-9-]+)|\b([\w-]+/[\w-]+))(?:[ _]version(?:s|\(s\))?)?(?: is)?[ :=*`"]+v?([0-9]+\.[0-9]+\.[0-9]+(?:-(?:alpha|beta|rc)[0-9]*)?)"#
        );
        let mut any = false;
        for found in statement.captures_iter(line) {
            let (version, part) = (found[6].parse().ok(), |index| {
                found.get(index).map(|part| part.as_str())
            });
            any = true;
            match part(1).or(part(5).filter(|image| *image == "hashicorp/terraform")) {
                Some(core) => {
                    self.core = self
                        .core
                        .take()
                        .or(version.map(|version| (product(core), version)))
                }
                None => {
                    let name = part(2).or(part(4)).or(part(5)).unwrap_or_default();
                    let unnamed = ["the", "with", "using", "on", "in", "and", "to", "terraform"]
                        .contains(&&*name.to_lowercase());
                    if !unnamed && !name.is_empty() && !name.contains('/') {
                        self.provider_names.push(name.to_lowercase());
                    }
                    self.provider(if unnamed { "" } else { name }, version);
                }
            }
        }
        any
    }

    /// A version with nothing but its heading, or a word before it, to say what it is of.
    fn bare(&mut self, heading: &str, line: &str) {
        let Some(version) = first_version(line) else {
            return;
        };
        let of_core =
            regex!(r"(?:terraform|tofu)(?: core| cli)?(?: version| and| &|,)").is_match(heading);
        match regex!(r"(?:([\w-]+) )?provider").captures(heading) {
            _ if let Some(label) = regex!(r"^\W*([A-Za-z][\w-]+)[:*= ]+v?[0-9]")
                .captures(line)
                .filter(|label| !label[1].eq_ignore_ascii_case("version")) =>
            {
                self.provider(&label[1], Some(version));
            }
            // No core has a major version above 1.
            _ if of_core && self.core.is_none() && version.line().0 < 2 => {
                self.core = Some((product(heading), version));
            }
            Some(name) => {
                let name = name
                    .get(1)
                    .map(|name| name.as_str())
                    .filter(|name| !["terraform", "and"].contains(name));
                self.provider_names.extend(name.map(str::to_owned));
                self.provider(name.unwrap_or_default(), Some(version));
            }
            None => {}
        }
    }

    fn of_provider(&self, id: &ProviderId, is_only: bool) -> Option<(ProviderId, Version)> {
        let mut addressed = self.providers.iter().filter_map(|(name, version)| {
            Some((name.parse::<ProviderId>().ok()?, version.clone()))
        });
        let same = addressed.find(|(known, _)| {
            known.name == id.name && (known == id || &*id.namespace == "hashicorp")
        });
        let named = self
            .providers
            .get(&*id.name)
            .or(self.providers.get("").filter(|_| is_only));
        same.or(named.map(|version| (id.clone(), version.clone())))
    }
}

/// Whether `code` refers to a resource of `id`, or calls a registry module that is written for it.
pub fn is_mentioned(id: &ProviderId, code: &str) -> bool {
    let mention =
        regex!(r#"[\s.(\[{]([a-z0-9]+)_\w+\.\w|source *= *"[\w-]+/[\w-]+/([a-z0-9]+)(?:"|//)"#);
    mention
        .captures_iter(code)
        .any(|found| found.extract::<1>().1 == [&*id.name])
}

/// What `post` gives away of the core, where no version of it is stated.
fn implied_core(post: &Post, issue_url: Option<&str>) -> Option<(Product, Pick)> {
    let text = post.text(&[]);
    let names_opentofu = regex!(
        r"(?m)^\W*OpenTofu (?:Version|Configuration)|(?-u:\b)tofu (?:init|plan|apply|test|validate|console)"
    );
    if names_opentofu.is_match(&text) || issue_url.is_some_and(|url| url.contains("/opentofu/")) {
        return Some((Product::OpenTofu, Pick::Latest));
    }
    // Later versions draw the values in a diagnostic with box characters.
    if regex!(r"(?m)^ +\|-{10}").is_match(&text) {
        let range = ">= 0.12.0, < 0.15.0".parse().ok()?;
        return Some((Product::Terraform, Pick::Range(range)));
    }
    None
}

pub(super) fn read(posts: &[&Post], issue_url: Option<&str>, draft: &mut Draft) {
    let stated = posts.iter().map(|post| Stated::of(post)).collect_vec();
    match stated.iter().find_map(|statement| statement.core.clone()) {
        Some((product, version)) => draft.run_with(Component::Core(product), version),
        None => {
            if let Some((product, pick)) =
                posts.first().and_then(|post| implied_core(post, issue_url))
            {
                let core = Axis::Version(Component::Core(product));
                draft.place(&Selections([(core, Selection(vec![pick]))].into()));
            }
            draft
                .notes
                .push("Not found: the version of Terraform or OpenTofu.".to_owned());
        }
    }
    let listed = stated
        .iter()
        .take(1)
        .flat_map(|statement| &statement.providers)
        .filter(|(name, _)| name.contains('/'))
        .collect_vec();
    let mut used = Requirements::of(&draft.scenario.files).providers;
    // A provider that only a reference or a module's address names is needed once that is filled in.
    let code = draft
        .scenario
        .files
        .texts()
        .map(|(_, text)| text)
        .join("\n");
    let listed_ids = listed.iter().filter_map(|(name, _)| name.parse().ok());
    for id in listed_ids.take(50) {
        if is_mentioned(&id, &code) && !used.iter().any(|known| known.name == id.name) {
            used.insert(id);
        }
    }
    if draft.scenario.files.0.is_empty() {
        used.extend(listed.iter().filter_map(|(name, _)| name.parse().ok()));
        for name in stated
            .iter()
            .take(1)
            .flat_map(|statement| &statement.provider_names)
        {
            if !used.iter().take(50).any(|id| *id.name == **name) {
                used.extend(format!("hashicorp/{name}").parse::<ProviderId>());
            }
        }
    }
    let mut sourced = Vec::new();
    for id in used.iter().take(50) {
        match stated
            .iter()
            .find_map(|statement| statement.of_provider(id, used.len() == 1))
        {
            Some((address, version)) => {
                if address != *id {
                    sourced.push(address.clone());
                }
                draft.run_with(Component::Provider(address), version);
            }
            None => draft.notes.push(format!("Not found: the version of {id}.")),
        }
    }
    let unused = listed
        .iter()
        .filter(|(name, _)| {
            !used
                .iter()
                .any(|id| name.ends_with(&format!("/{}", id.name)))
        })
        .take(20)
        .collect_vec();
    if !unused.is_empty() {
        let unused = list(
            unused
                .iter()
                .map(|(name, version)| format!("{name} {version}")),
            "and",
        );
        draft.notes.push(format!(
            "Listed, and not needed by this configuration: {unused}."
        ));
    }
    declare(&sourced, draft);
    for (oldest, newest) in stated
        .iter()
        .take(1)
        .flat_map(|statement| &statement.ranges)
        .take(20)
    {
        widen(oldest, newest, draft);
    }
}

/// Gives the program that was recorded at `oldest` the whole range. It counts as reported at `newest`.
fn widen(oldest: &Version, newest: &Version, draft: &mut Draft) {
    let Ok(range) = format!(">= {oldest}, <= {newest}").parse() else {
        return;
    };
    let at_oldest = Selection::exactly(oldest.clone().into());
    let scenario = &mut draft.scenario;
    if let Some((axis, selection)) = scenario
        .matrix
        .0
        .iter_mut()
        .find(|(_, selection)| **selection == at_oldest)
    {
        *selection = Selection(vec![Pick::Range(range)]);
        scenario
            .reported
            .0
            .insert(axis.clone(), Selection::exactly(newest.clone().into()));
    }
}

/// Without a `source`, a core would look for each of `providers` under `hashicorp/`.
fn declare(providers: &[ProviderId], draft: &mut Draft) {
    if providers.is_empty() {
        return;
    }
    let files = &mut draft.scenario.files;
    // A module can have one such block, and any number that override it.
    let has_block = files
        .texts()
        .any(|(_, text)| text.contains("required_providers"));
    let name = if has_block {
        "provider_sources_override.tf"
    } else {
        "provider_sources.tf"
    };
    let entries = providers
        .iter()
        .map(|id| format!("    {} = {{ source = \"{id}\" }}\n", id.name))
        .join("");
    files.0.insert(
        name.parse().expect("a valid path"),
        File::plain(format!(
            "terraform {{\n  required_providers {{\n{entries}  }}\n}}\n"
        )),
    );
    draft.notes.push(format!(
        "Added {name}, since the configuration does not say where {} comes from.",
        list(providers, "or")
    ));
}
