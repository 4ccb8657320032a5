//! The `module` blocks of a file, and how to point them at local copies.

use std::cmp::Reverse;

use itertools::Itertools;
use serde_json::Value;

use crate::configuration::{Node, NodeKind, parse};
use crate::scenario::FilePath;
use crate::text::regex;

/// A `module` block whose source and version are literals.
pub struct Call {
    pub name: String,
    pub source: String,
    pub version: Option<String>,
    block: Node,
}

pub fn calls(path: &FilePath, text: &str) -> Vec<Call> {
    let call = |block: &Node| {
        let name = Some(block.name.clone()).filter(|name| regex!(r"^[\w-]+$").is_match(name))?;
        let (source, version) = (
            block.text_of("source")?.to_owned(),
            block.text_of("version"),
        );
        let is_literal = !source.contains("${")
            && (version.is_some() || block.named("version").next().is_none());
        is_literal.then(|| Call {
            name,
            source,
            version: version.map(str::to_owned),
            block: block.clone(),
        })
    };
    module_blocks(path, text).iter().filter_map(call).collect()
}

/// The names of the `module` blocks whose source or version is computed, as from a variable.
pub fn computed_calls(path: &FilePath, text: &str) -> Vec<String> {
    // In the JSON syntax every expression is a string.
    let is_computed = |node: &Node| node.text().is_none_or(|text| text.contains("${"));
    let blocks = module_blocks(path, text).into_iter();
    blocks
        .filter(|block| {
            block
                .named("source")
                .chain(block.named("version"))
                .any(is_computed)
        })
        .map(|block| block.name)
        .collect()
}

fn module_blocks(path: &FilePath, text: &str) -> Vec<Node> {
    if !path.is_configuration() || !text.contains("module") {
        return Vec::new();
    }
    let root = parse(path, text);
    root.iter()
        .flat_map(|root| root.under("module"))
        .cloned()
        .collect()
}

/// `text` with each call's source replaced, and without its version, which a local module may not
/// have. Lines keep their numbers, except in the JSON syntax.
pub fn redirect(text: &str, calls: &[(Call, String)]) -> String {
    if let Ok(mut root) = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')) {
        for (call, source) in calls {
            for block in
                members(&mut root, "module").flat_map(|modules| members(modules, &call.name))
            {
                for block in objects(block) {
                    block.insert("source".to_owned(), source.as_str().into());
                    block.shift_remove("version");
                }
            }
        }
        return format!("{root:#}\n");
    }
    let edits = calls.iter().flat_map(|(call, source)| {
        let sources = call
            .block
            .named("source")
            .filter_map(move |node| match &node.kind {
                NodeKind::Text(_, span) => {
                    Some((span.clone()?, Value::from(source.as_str()).to_string()))
                }
                _ => None,
            });
        sources.chain(
            call.block
                .named("version")
                .filter_map(|node| Some((node.span.clone()?, String::new()))),
        )
    });
    let mut text = text.to_owned();
    for (span, replacement) in edits.sorted_by_key(|(span, _)| Reverse(span.start)) {
        text.replace_range(span, &replacement);
    }
    text
}

/// A block in the JSON syntax is an object or a list of them.
fn objects(value: &mut Value) -> impl Iterator<Item = &mut serde_json::Map<String, Value>> {
    let items = match value {
        Value::Array(items) => items.as_mut_slice(),
        one => std::slice::from_mut(one),
    };
    items.iter_mut().filter_map(Value::as_object_mut)
}

fn members<'a>(value: &'a mut Value, key: &'a str) -> impl Iterator<Item = &'a mut Value> {
    objects(value).filter_map(move |object| object.get_mut(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirected(name: &str, text: &str) -> String {
        let calls = calls(&name.parse().unwrap(), text)
            .into_iter()
            .map(|call| (call, "./copy".to_owned()));
        redirect(text, &calls.collect_vec())
    }

    #[test]
    fn lines_keep_their_numbers() {
        let text = "\u{feff}# é\r\nmodule \"a\" {\r\n  source  = \"x/y/z\"\r\n  version = \"1.0\"\r\n  b = 1\r\n}\r\n";
        assert_eq!(
            redirected("a.tf", text),
            text.replace("x/y/z", "./copy")
                .replace("version = \"1.0\"", "")
        );
    }

    #[test]
    fn a_version_that_is_no_literal_is_left_to_the_core() {
        let text = "module \"a\" {\n  source = \"x/y/z\"\n  version = var.v\n}\n";
        assert_eq!(redirected("a.tf", text), text);
    }

    #[test]
    fn the_json_syntax_is_redirected_too() {
        let text = redirected(
            "a.tf.json",
            r#"{"module": [{"a": {"source": "x/y/z", "version": "1", "b": 1}}]}"#,
        );
        let want = serde_json::json!({"module": [{"a": {"source": "./copy", "b": 1}}]});
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), want);
    }
}
