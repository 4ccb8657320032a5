//! The threat model's table stays true.

use crate::support::repository;

#[test]
fn every_test_that_the_threat_model_names_exists() {
    let page = include_str!("../../docs/security.md");
    let links = regex::Regex::new(r"\[`([a-z_0-9]+)`\]\(\.\./(\S+\.rs)\)").unwrap();
    assert!(links.is_match(page));
    for (_, [test, file]) in links.captures_iter(page).map(|link| link.extract()) {
        let source = std::fs::read_to_string(repository(file)).unwrap_or_default();
        assert!(
            source.contains(&format!("fn {test}(")),
            "{file} has no {test}"
        );
    }
}
