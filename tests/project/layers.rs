//! Imports point backwards only, and only the command line prints.

use regex::Regex;

use crate::files;
use crate::support::repository;

/// As in docs/architecture.md.
const ORDER: &str = "text error disk yaml format host message axis scenario event configuration store secrets matrix binary source \
                     image engine network terraform outcome runner explain suite bisect capture import reduce record \
                     bake report testing cli lib main";

#[test]
fn modules_use_only_those_before_them() {
    let rank = |module: &str| {
        ORDER
            .split_whitespace()
            .position(|own| own == module)
            .unwrap_or_else(|| panic!("{module} has no place"))
    };
    let (used, prints) = (
        Regex::new(r"\bcrate::(?:\{([a-z_, ]+)\}|([a-z_]+))").unwrap(),
        Regex::new(r"\be?print(?:ln)?!").unwrap(),
    );
    let mut faults = Vec::new();
    for (path, text) in files("src", "rs") {
        let top = path
            .strip_prefix(repository("src"))
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect::<Vec<_>>()
            .join("\n");
        for found in used.captures_iter(&code) {
            let modules = found.get(1).or(found.get(2)).unwrap().as_str().split(", ");
            faults.extend(
                modules
                    .filter(|module| rank(module) > rank(top))
                    .map(|module| format!("{} uses {module}", path.display())),
            );
        }
        faults.extend(
            (top != "cli" && prints.is_match(&code)).then(|| format!("{} prints", path.display())),
        );
    }
    assert_eq!(faults, [""; 0]);
}
