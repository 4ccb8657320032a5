//! Makes an axis win over the configuration's own version pins.
//!
//! An override file cannot beat a child module's constraint, so the constraint itself is replaced,
//! on its own line, in the cell's copy.

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;

use super::requirements::{Pin, locked};
use super::{LOCK_FILE, NodeKind, Requirements};
use crate::axis::{Component, Version};
use crate::scenario::{FilePath, Files};

/// Files with their conflicting pins blanked, and a sentence for each.
#[derive(Debug, Clone)]
pub struct Unpinned {
    pub files: Files,
    pub notes: Vec<String>,
}

/// Blanks each constraint and lock entry that would refuse one of `versions`. `requirements` are
/// those of `files`.
pub fn unpin(
    files: &Files,
    requirements: &Requirements,
    versions: &[(Component, Version)],
) -> Unpinned {
    let mut unpinned = Unpinned {
        files: files.clone(),
        notes: Vec::new(),
    };
    let refuses = |pin: &&Pin| {
        let mut bound = versions
            .iter()
            .filter(|(component, _)| pin.binds(component));
        bound.any(|(component, version)| match component {
            Component::Core(_) => !pin.constraint.contains(version),
            Component::Provider(_) => !pin.constraint.selects(version),
        })
    };
    let mut edits: Vec<(FilePath, Range<usize>, String)> = Vec::new();
    for pin in requirements.pins.iter().filter(refuses) {
        let NodeKind::Text(written, span) = &pin.written.kind else {
            continue;
        };
        let text = files.0[&pin.file].text().unwrap_or_default();
        for span in span.clone().map_or_else(
            || json_spans(text, &pin.written.name, written),
            |span| vec![span],
        ) {
            unpinned.notes.push(format!(
                "{}:{}: the constraint \"{written}\" was blanked so that the axis wins \
                 (`pins: keep` turns this off)",
                pin.file,
                text[..span.start].matches('\n').count() + 1,
            ));
            edits.push((pin.file.clone(), span, "\">= 0.0.0\"".to_owned()));
        }
    }
    for (path, text) in files.texts().filter(|(path, _)| path.name() == LOCK_FILE) {
        for (provider, version, block) in locked(path, text) {
            // Even the locked version's hashes are those of another build or platform.
            let component = Component::Provider(provider);
            let Some((_, chosen)) = versions
                .iter()
                .find(|(candidate, _)| *candidate == component)
            else {
                continue;
            };
            if *chosen != version {
                unpinned.notes.push(format!(
                    "{path}: the axis wins over the locked {component} {version}"
                ));
            }
            if let Some(span) = block.span {
                let blank = "\n".repeat(text[span.clone()].matches('\n').count());
                edits.push((path.clone(), span, blank));
            }
        }
    }
    let edits = edits
        .into_iter()
        .unique()
        .sorted_by_key(|(_, span, _)| Reverse(span.start));
    for (path, edits) in edits.into_group_map_by(|(path, ..)| path.clone()) {
        let file = &mut unpinned.files.0[&path];
        let mut text = file.text().unwrap_or_default().to_owned();
        for (_, span, replacement) in edits {
            text.replace_range(span, &replacement);
        }
        *file = file.rewritten(text);
    }
    unpinned
}

/// Where `"key": "value"` has its value in a JSON file.
fn json_spans(text: &str, key: &str, value: &str) -> Vec<Range<usize>> {
    let pattern = format!(
        r#""{}"\s*:\s*("{}")"#,
        regex::escape(key),
        regex::escape(value)
    );
    let Ok(pattern) = regex::Regex::new(&pattern) else {
        return Vec::new();
    };
    pattern
        .captures_iter(text)
        .filter_map(|found| Some(found.get(1)?.range()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::File;

    fn files(entries: &[(&str, &str)]) -> Files {
        Files(
            entries
                .iter()
                .map(|(path, text)| (path.parse().unwrap(), File::plain(text)))
                .collect(),
        )
    }

    fn unpinned(files: &Files, versions: &[(&str, &str)]) -> Unpinned {
        let versions = versions
            .iter()
            .map(|(name, at)| (name.parse().unwrap(), at.parse().unwrap()));
        unpin(files, &Requirements::of(files), &versions.collect_vec())
    }

    #[test]
    fn a_child_modules_pin_is_blanked_in_place_and_a_pin_that_agrees_is_kept() {
        let child = "\u{feff}terraform {\r\n  required_version = \">= 1.0\"\r\n  required_providers {\r\n    r = { source = \"hashicorp/random\", version = \"3.1.0\" }\r\n  }\r\n}\r\n";
        let given = files(&[("m/main.tf", child)]);
        let result = unpinned(
            &given,
            &[("terraform", "1.9.8"), ("hashicorp/random", "3.6.0")],
        );
        assert_eq!(
            result.files,
            files(&[("m/main.tf", &child.replace("3.1.0", ">= 0.0.0"))])
        );
        assert!(result.notes[0].starts_with("m/main.tf:4: the constraint \"3.1.0\""));
    }

    #[test]
    fn json_syntax_provider_blocks_and_lock_files_are_unpinned() {
        let json = r#"{"terraform": {"required_version": "1.4.2"}}"#;
        let lock = "provider \"registry.terraform.io/hashicorp/tls\" {\n  version = \"4.0.6\"\n}\n";
        let old = "provider \"tls\" {\n  version = \"~> 3.0\"\n}\n";
        let given = files(&[("a.tf.json", json), (LOCK_FILE, lock), ("b.tf", old)]);
        let result = unpinned(&given, &[("opentofu", "1.9.1"), ("hashicorp/tls", "4.2.0")]);
        let texts = result.files.texts().map(|(_, text)| text).collect_vec();
        assert_eq!(
            texts,
            [
                &json.replace("1.4.2", ">= 0.0.0"),
                "\n\n\n",
                &old.replace("~> 3.0", ">= 0.0.0")
            ]
        );
    }

    #[test]
    fn providers_are_found_by_use_and_in_files_that_do_not_parse() {
        let broken =
            "terraform { required_providers { a = {\n source = \"acme/a\"\n version ~> \"5\" } } }";
        let uses = "resource \"terraform_data\" \"x\" {}\nresource \"google_x\" \"y\" {\n provider = google-beta.eu\n}\ndata \"http\" \"z\" {}\n";
        let found = Requirements::of(&files(&[("a.tf", broken), ("b.tf", uses)])).providers;
        assert_eq!(
            found.iter().join(" "),
            "acme/a hashicorp/google-beta hashicorp/http"
        );
    }
}
