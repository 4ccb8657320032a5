//! The made-up credentials of a cell, and what they depend on in its configuration.

use std::collections::BTreeSet;

use crate::axis::{ProviderId, Revision};
use crate::matrix::PlannedStep;
use crate::scenario::Action;
use crate::text::regex;

/// The most profiles or contexts that are made up for one cell.
const MAX_NAMES: usize = 2000;

/// What a cell needs in order to sign in. The scenario's own variables override these.
#[derive(Debug, Default)]
pub struct Credentials {
    pub env: Vec<(String, String)>,
    /// Files by their path in the home folder.
    pub home_files: Vec<(&'static str, String)>,
}

impl Credentials {
    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.to_owned(), value.into()));
    }
}

/// What a cell's credentials depend on.
#[derive(Default)]
pub struct Settings {
    /// Every text in which the cell can name a profile, a context or an account.
    texts: Vec<String>,
    providers: Vec<(ProviderId, Revision)>,
}

impl Settings {
    pub fn of(steps: &[PlannedStep]) -> Self {
        let mut texts = BTreeSet::new();
        let mut arguments = Vec::new();
        for step in steps {
            texts.extend(step.files.texts().map(|(_, text)| text));
            for (name, value) in &step.env {
                arguments.push(format!("{name}=\"{value}\""));
            }
            match &step.step.action {
                Action::Core(line) => arguments.push(line.parts().2.join(" ")),
                Action::Shell(script) => arguments.push(script.clone()),
            }
        }
        arguments.extend(texts.into_iter().map(str::to_owned));
        Self {
            texts: arguments,
            providers: steps
                .iter()
                .flat_map(|step| step.providers.clone())
                .collect(),
        }
    }

    /// Whether any step runs the provider `name` at a release that `version` matches.
    pub(super) fn runs_release(&self, name: &str, version: &regex::Regex) -> bool {
        self.providers.iter().any(|(provider, revision)| {
            let release = revision.release().map(ToString::to_string);
            &*provider.name == name && release.is_some_and(|release| version.is_match(&release))
        })
    }

    /// The first group of the first match of `pattern`.
    pub(super) fn find(&self, pattern: &regex::Regex) -> Option<&str> {
        let found = self.texts.iter().find_map(|text| pattern.captures(text))?;
        Some(found.get(1)?.as_str())
    }

    /// The values that the setting which `setting` matches may have.
    ///
    /// A literal is taken as it is. An expression can get its value from anywhere, and an unused
    /// profile does no harm, so then every word in quotes or after `=` is taken as well.
    pub(super) fn values_of(&self, setting: &regex::Regex) -> BTreeSet<&str> {
        let word = regex!(r#"(?-u)["=]([\w@][\w.@:/+-]{0,99})"#);
        let mut values = BTreeSet::new();
        let mut has_expression = false;
        for text in &self.texts {
            for found in setting.find_iter(text).take(MAX_NAMES) {
                let literal = regex!(r#"^"([^"$\\\[\]\n]{1,200})""#).captures(&text[found.end()..]);
                match literal.and_then(|literal| literal.get(1)) {
                    Some(literal) => drop(values.insert(literal.as_str())),
                    None => has_expression = true,
                }
            }
        }
        if has_expression {
            let words = self.texts.iter().flat_map(|text| word.captures_iter(text));
            for found in words.filter_map(|found| found.get(1)) {
                if values.len() >= MAX_NAMES {
                    break;
                }
                values.insert(found.as_str());
            }
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("profile = \"my team\"\nname = \"other\"", &["my team"])]
    #[case("profile = var.p\ndefault = \"dev\"\n-var p=prod", &["dev", "prod"])]
    #[case("name = \"other\"", &[])]
    fn a_setting_has_its_literal_or_else_any_word(#[case] text: &str, #[case] values: &[&str]) {
        let settings = Settings {
            texts: vec![text.to_owned()],
            ..Settings::default()
        };
        let found = settings.values_of(regex!("profile = "));
        assert_eq!(Vec::from_iter(found), values);
    }
}
