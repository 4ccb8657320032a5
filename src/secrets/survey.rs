//! Reads all the files of a scenario together, and notes what their structure says of each text.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use itertools::Itertools;

use super::by_declaration::{Declarations, SensitiveAttributes};
use super::constraints::Constraints;
use super::flow::{Mark, Step, Target, follow};
use super::modules::{Modules, Source, SourceId, Syntax};
use super::names::{self, Evidence};
use super::parts::secret_parts;
use super::{Found, by_structure};
use crate::scenario::FilePath;
use crate::store::Digest;
use crate::text::regex;

#[derive(Debug, Default)]
pub(super) struct Survey {
    /// The secrets in each file, by the digest of its text.
    secrets: HashMap<Digest, Vec<Found>>,
    /// The secret parts of each root variable.
    variables: HashMap<String, Vec<(Vec<Step>, Mark)>>,
    /// The values that the configuration needs as they are, or that the person asked to keep.
    pub kept: HashSet<String>,
    pub constraints: Constraints,
}

impl Survey {
    /// Finds the secrets only. `files` may hold several versions of one path.
    pub fn of_secrets(files: &[(&FilePath, &str)]) -> Self {
        let sources = read(files);
        Self::follow_secrets(
            &Modules::new(&sources),
            &SensitiveAttributes::default(),
            Constraints::default(),
        )
    }

    /// Also finds what a made-up value has to respect.
    pub fn for_rewriting(
        files: &[(&FilePath, &str)],
        schemas: &SensitiveAttributes,
        keep: &[String],
    ) -> Self {
        let sources = read(files);
        let modules = Modules::new(&sources);
        let mut targets = Vec::new();
        for (id, source) in modules.sources() {
            let entries = source
                .tree
                .descendants()
                .into_iter()
                .flat_map(|value| value.entries());
            for entry in entries.filter(|entry| keep.contains(&entry.key)) {
                targets.push((
                    id,
                    Target::new(&entry.value, Mark::new(&entry.key, Evidence::Declared)),
                ));
            }
        }
        let mut survey = Self::follow_secrets(&modules, schemas, Constraints::of(&modules));
        for origin in follow(&modules, targets).literals {
            survey
                .kept
                .insert(modules.text(origin.source)[origin.span].to_owned());
        }
        survey
    }

    fn follow_secrets<'a>(
        modules: &'a Modules<'a>,
        schemas: &'a SensitiveAttributes,
        constraints: Constraints,
    ) -> Self {
        let Declarations {
            mut targets,
            variables,
            ..
        } = Declarations::find(modules, schemas);
        for (id, source) in modules.sources() {
            let by_structure = by_structure::targets(&source.tree, source.text);
            targets.extend(
                by_structure
                    .into_iter()
                    .chain(whole_file(modules, id, source))
                    .map(|target| (id, target)),
            );
        }
        let origins = follow(modules, targets);
        let mut survey = Self {
            constraints,
            ..Self::default()
        };
        for (id, literals) in origins
            .literals
            .into_iter()
            .into_group_map_by(|origin| origin.source)
        {
            let text = modules.text(id);
            for origin in &literals {
                let word = &text[origin.span.clone()];
                if survey
                    .constraints
                    .requires_literal(word, (id, origin.span.start))
                {
                    survey.kept.insert(word.to_owned());
                }
            }
            let found = literals
                .into_iter()
                .flat_map(|origin| secret_parts(text, origin.span, &origin.path, &origin.mark));
            survey
                .secrets
                .entry(Digest::of(text))
                .or_default()
                .extend(found);
        }
        for (name, path, mark) in variables.into_iter().chain(origins.variables) {
            let parts = survey.variables.entry(name).or_default();
            if !parts
                .iter()
                .any(|(known, earlier)| *known == path && earlier.evidence >= mark.evidence)
            {
                parts.push((path, mark));
            }
        }
        survey
    }

    pub fn in_file(&self, text: &str) -> &[Found] {
        self.secrets
            .get(&Digest::of(text))
            .map_or(&[], Vec::as_slice)
    }

    /// The secrets in the value that a scenario gives to an environment variable, or with `-var`.
    pub fn in_setting(&self, name: &str, value: &str) -> Vec<Found> {
        self.in_assignment(name, value, 0..value.len())
    }

    fn in_assignment(&self, name: &str, text: &str, span: Range<usize>) -> Vec<Found> {
        let variable = name.strip_prefix("TF_VAR_").unwrap_or(name);
        if self
            .constraints
            .requires_variable(variable, &text[span.clone()])
        {
            return Vec::new();
        }
        let declared = self.variables.get(variable).into_iter().flatten();
        let mut parts = declared
            .map(|(path, mark)| (&path[..], mark.evidence))
            .collect_vec();
        let named = if name.starts_with("TF_TOKEN_") {
            Some(Evidence::Declared)
        } else {
            names::evidence(name)
        };
        parts.extend(named.map(|evidence| (&[][..], evidence)));
        let found = parts.into_iter();
        found
            .flat_map(|(path, evidence)| {
                secret_parts(text, span.clone(), path, &Mark::new(name, evidence))
            })
            .collect()
    }

    /// The secrets among the values that a script gives to variables.
    pub fn in_script(&self, text: &str) -> Vec<Found> {
        if self.variables.is_empty() || !(text.contains("-var") || text.contains("TF_VAR_")) {
            return Vec::new();
        }
        let setting = regex!(
            r#"(?x) -var[\s=]+'([\w-]+)=([^']+)' | -var[\s=]+"([\w-]+)=([^"$]+)"
            | (?:TF_VAR_|-var[\s=]+) (?: ([\w-]+)(?:=|:\x20)'([^']+)' | ([\w-]+)(?:=|:\x20)"([^"$]+)" | ([\w-]+)(?:=|:\x20)([^\s'"$;&|`)]+) )"#
        );
        let settings = setting
            .captures_iter(text)
            .filter_map(|found| found.iter().skip(1).flatten().collect_tuple());
        let mut found = Vec::new();
        for (name, value) in settings {
            let label = super::Kind::Named(format!("var.{}", name.as_str()));
            let parts = self.in_assignment(name.as_str(), text, value.range());
            found.extend(parts.into_iter().map(|part| Found {
                kind: label.clone(),
                ..part
            }));
        }
        found
    }
}

fn read<'a>(files: &[(&'a FilePath, &'a str)]) -> Vec<Source<'a>> {
    files
        .iter()
        .unique()
        .map(|(path, text)| Source::read(Some(path), text))
        .collect()
}

/// What a file's name or its broken syntax says about all the values in it.
fn whole_file<'a>(
    modules: &Modules<'a>,
    id: SourceId,
    source: &'a Source<'a>,
) -> Option<Target<'a>> {
    let name = source.name();
    let (stem, extension) = name
        .rsplit_once('.')
        .filter(|(stem, _)| !stem.is_empty())
        .unwrap_or((name, ""));
    let is_data = names::among(
        "txt json yaml yml env ini toml properties csv tfvars",
        extension,
    );
    let evidence = match extension {
        "" => names::evidence(stem)?,
        _ if is_data => names::evidence(stem)?,
        _ => names::evidence(extension)?.max(Evidence::Weak),
    };
    if source.text.trim().contains(['\n', '{']) || source.syntax == Syntax::Hcl {
        return Some(Target::new(
            &source.tree,
            Mark::new(name, evidence.min(Evidence::Weak)),
        ));
    }
    Some(Target::new(modules.content(id), Mark::new(name, evidence)))
}
