//! Imports point backwards only, and only the command line prints.

use std::path::Path;

use regex::Regex;

use crate::files;
use crate::support::repository;

/// As in docs/architecture.md.
const ORDER: &str = "text error disk yaml format host message axis scenario event configuration store secrets matrix binary source \
                     image engine network cloud terraform outcome symptom runner explain suite bisect capture import reduce record \
                     bake triage upgrade report testing cli lib main";
/// The agent's modules, in the same kind of order.
const AGENT_ORDER: &str = "abi wire protocol pipe proc filter sys interfaces children memory budget limits \
                           tool run reset blobs relay pod remove sandbox main";

/// The top-level modules that `code` names after `crate::`, also in groups such as `{a::B, c::{D, E}}`.
fn modules_used(code: &str) -> Vec<&str> {
    let token = Regex::new(r"\w+|\S").unwrap();
    let mut modules = Vec::new();
    for path in Regex::new(r"\bcrate::").unwrap().find_iter(code) {
        let (mut depth, mut starts_item) = (0, true);
        for token in token.find_iter(&code[path.end()..]) {
            match token.as_str() {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => starts_item = depth == 1,
                name if starts_item => {
                    modules.push(name);
                    starts_item = false;
                }
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    modules
}

/// Each file under `folder`, with its top-level module and its code without comment lines.
fn sources(folder: &str) -> Vec<(String, String, String)> {
    let read = |(path, text): (std::path::PathBuf, String)| {
        let inside = path.strip_prefix(repository(folder)).unwrap();
        let top = Path::new(inside.iter().next().unwrap()).with_extension("");
        let code: Vec<_> = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        (
            path.display().to_string(),
            top.display().to_string(),
            code.join("\n"),
        )
    };
    files(folder, "rs").into_iter().map(read).collect()
}

#[rstest::rstest]
#[case("src", ORDER)]
#[case("agent", AGENT_ORDER)]
fn modules_use_only_those_before_them(#[case] folder: &str, #[case] order: &str) {
    let rank = |module: &str| {
        let position = order.split_whitespace().position(|name| name == module);
        position.unwrap_or_else(|| panic!("{module} has no place"))
    };
    let mut faults = Vec::new();
    for (path, top, code) in sources(folder) {
        for module in modules_used(&code) {
            if rank(module) > rank(&top) {
                faults.push(format!("{path} uses {module}"));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn only_the_command_line_prints() {
    let prints = Regex::new(r"\be?print(?:ln)?!").unwrap();
    for (path, top, code) in sources("src") {
        assert!(top == "cli" || !prints.is_match(&code), "{path} prints");
    }
}

#[test]
fn nested_imports_are_seen() {
    let code = "use crate::{a::B, c::{D, e::F},\n g};\nlet x = f(crate::h::i(), j);";
    assert_eq!(modules_used(code), ["a", "c", "g", "h"]);
}
