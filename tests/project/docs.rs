//! The manual's links lead somewhere, and the README lists every page.

use regex::Regex;

use crate::files;
use crate::support::repository;

#[test]
fn links_lead_to_files_and_headings() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let slug = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let mut broken = Vec::new();
    for (path, text) in files("", "md") {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() {
                path.clone()
            } else {
                path.parent().unwrap().join(&found[1])
            };
            let has = |anchor: &str| {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            if !target.exists() || found.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    for (path, _) in files("docs", "md") {
        assert!(
            readme.contains(&format!("(docs/{})", path.file_name().unwrap().display())),
            "{}",
            path.display()
        );
    }
}
