//! The core, the providers and the image that a thread names.

use indexmap::IndexMap;
use itertools::Itertools;

use super::thread::{LineKind, Post, Section};
use crate::axis::{Component, Name, Product, ProviderId, Version};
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

/// What one post says. Of two statements on one program, the first counts.
#[derive(Default)]
struct Stated {
    core: Option<(Product, Version)>,
    /// By address, by name alone, or by no name for "the provider".
    providers: IndexMap<String, Version>,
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
            match line.kind {
                LineKind::Heading => heading = line.text.to_lowercase(),
                _ if stated.sentence(&line.text) || line.text.contains("provider") => {}
                _ => stated.bare(&heading, &line.text),
            }
        }
        stated.core = stated.core.take().or_else(|| core_banner(&whole));
        stated.listed(&whole);
        for line in whole.lines() {
            if !line.contains("required_version") {
                stated.sentence(line);
            }
        }
        stated
    }

    /// Providers as `version` and `init` list them, old and new.
    fn listed(&mut self, text: &str) {
        let listing = regex!(
            r#"(?:provider[ .]|Install(?:ed|ing) |Using (?:previously-installed )?|provider\[")([a-z0-9][\w./-]*)"?\]?:? v([0-9]+\.[0-9]+\.[0-9]+(?:-[a-z0-9]+)?)|"(registry\.[\w./-]+)": "([0-9][\w.-]*)""#
        );
        for found in listing.captures_iter(text) {
            let (_, [name, version]) = found.extract();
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
            r#"(?i-u)(?:\b(terraform|opentofu|tofu)(?:[ _](?:core|cli))?|(?:([\w-]+) )?(provider)|terraform-provider-([a-z0-9-]+)|\b([\w-]+/[\w-]+))(?:[ _]version)?(?: is)?[ :=*`"]+v?([0-9]+\.[0-9]+\.[0-9]+(?:-(?:alpha|beta|rc)[0-9]*)?)"#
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
            _ if of_core && self.core.is_none() => self.core = Some((product(heading), version)),
            Some(name) => {
                let name = name
                    .get(1)
                    .map(|name| name.as_str())
                    .filter(|name| !["terraform", "and"].contains(name));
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

pub(super) fn read(posts: &[&Post], draft: &mut Draft) {
    let stated = posts.iter().map(|post| Stated::of(post)).collect_vec();
    image(posts, draft);
    match stated.iter().find_map(|statement| statement.core.clone()) {
        Some((product, version)) => draft.run_with(Component::Core(product), version),
        None => draft
            .notes
            .push("Not found: the version of Terraform or OpenTofu.".to_owned()),
    }
    let listed = stated
        .iter()
        .take(1)
        .flat_map(|statement| &statement.providers)
        .filter(|(name, _)| name.contains('/'))
        .collect_vec();
    let mut used = Requirements::of(&draft.scenario.files).providers;
    if draft.scenario.files.0.is_empty() {
        used.extend(listed.iter().filter_map(|(name, _)| name.parse().ok()));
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

/// What the first post mentions, else what a Dockerfile in any post starts from.
fn image(posts: &[&Post], draft: &mut Draft) {
    let texts = posts.iter().map(|post| post.text(&[])).collect_vec();
    let base = regex!(
        r"(?m)^\s*FROM +(?:--\S+ +)?(?:\S+/)??(alpine|ubuntu|debian|hashicorp/terraform)(?::([\w.-]+))?"
    );
    let mention = regex!(
        r"(?i-u)\b(alpine|ubuntu)\b(?: linux)?(?:[: ]v?([0-9]+\.[0-9]+(?:\.[0-9]+)?))?|(hashicorp/terraform):(\w+)"
    );
    let prose = posts
        .first()
        .map(|post| {
            post.lines
                .iter()
                .filter(|line| !line.text.contains(['=', '{']))
                .map(|line| &line.text)
                .join("\n")
        })
        .unwrap_or_default();
    let bases = texts
        .iter()
        .filter_map(|text| Some((base.captures(text)?, text)))
        .collect_vec();
    let name = |found: &regex::Captures| {
        found
            .get(1)
            .or(found.get(3))
            .map_or("", |name| name.as_str())
            .to_lowercase()
    };
    let mentioned = mention.captures(&prose);
    let built = bases.iter().find(|(found, text)| {
        **text == texts[0]
            || mentioned
                .as_ref()
                .is_none_or(|mention| name(mention) == name(found))
    });
    let Some(found) = built.map(|(found, _)| found).or(mentioned.as_ref()) else {
        return draft
            .notes
            .push("Not found: an image. The default one will run.".to_owned());
    };
    let tag = found.get(2).map(|tag| tag.as_str());
    let installs_compat =
        built.is_some_and(|(_, text)| regex!(r"RUN .*(?:libc6-compat|gcompat)").is_match(text));
    let musl_image = |base: &str| {
        let base: Name = base.parse().expect("a built-in image's name is valid");
        if installs_compat {
            base.with_compat()
        } else {
            base
        }
    };
    match &*name(found) {
        "alpine" => draft.run_on(musl_image("alpine").as_str(), tag),
        // Its images are tagged 22.04, whatever the point release.
        "ubuntu" => draft.run_on(
            "ubuntu",
            tag.map(|tag| tag.split('.').take(2).join(".")).as_deref(),
        ),
        "debian" => draft.run_on("ubuntu", None),
        _ => draft.run_on(musl_image("terraform").as_str(), None),
    }
}
