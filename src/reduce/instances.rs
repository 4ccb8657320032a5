//! Collapses a block with `count` or `for_each` into one of its instances.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::structure::{Block, Body};
use serde_json::Value;

use super::cut::{Cut, Part, Pointer, Source, address_in_state, configurations, state_resources};
use super::hcl::{address, index_at, uses, value_text};

/// Which instance stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Instance {
    /// The one in which the bug showed, or else the first.
    Named,
    Last,
}

/// A part for each block that is repeated. `named` is text that names instances.
pub fn collapse(document: &Value, instance: Instance, named: &str) -> Vec<Part> {
    let (files, state) = (configurations(document), state_resources(document));
    let mut parts = Vec::new();
    for (source, body) in &files {
        for block in body.blocks() {
            if instance == Instance::Named {
                add_dynamic_blocks(source, &block.body, &mut parts);
            }
            let Some(address) = address(block) else {
                continue;
            };
            let key = match instance {
                Instance::Named => named_key(named, &address),
                Instance::Last => None,
            };
            let Some(mut cuts) = collapse_block(source, block, instance, key) else {
                continue;
            };
            for (other, _) in &files {
                if other.path.folder() == source.path.folder() {
                    let indexes = uses(other.text, &address)
                        .into_iter()
                        .filter_map(|found| index_at(other.text, found.end));
                    cuts.extend(indexes.map(|index| Cut::Bytes(other.at.clone(), index)));
                }
            }
            for (file, at, resource) in &state {
                cuts.extend(collapse_in_state(
                    file, at, resource, &address, instance, key,
                ));
            }
            parts.push(cuts.into());
        }
    }
    parts
}

/// The key of the first instance of `address` in `text`, as it is written.
fn named_key<'a>(text: &'a str, address: &str) -> Option<&'a str> {
    let mut mentions = text.match_indices(address);
    let index = mentions.find_map(|(at, _)| index_at(text, at + address.len()))?;
    let key = &text[index.start + 1..index.end - 1];
    // An error quotes source lines too, in which an index may be any expression.
    serde_json::from_str::<Value>(key).is_ok().then_some(key)
}

fn collapse_block(
    source: &Source,
    block: &Block,
    instance: Instance,
    key: Option<&str>,
) -> Option<Vec<Cut>> {
    let count = block.body.get_attribute("count");
    let repetition = count.or(block.body.get_attribute("for_each"))?;
    let over = value_text(source.text, repetition)?;
    let replacements = if count.is_some() {
        let index = match instance {
            Instance::Named => key.unwrap_or("0").to_owned(),
            Instance::Last => format!("(({over}) - 1)"),
        };
        vec![("count.index".to_owned(), index)]
    } else {
        element_of(over, "each", instance, key)
    };
    let mut cuts = replace_within(source, block.span()?, &replacements);
    cuts.push(source.cut(repetition.span()?));
    Some(cuts)
}

/// What `ITERATOR.key` and `ITERATOR.value` are for one element of the collection `over`.
fn element_of(
    over: &str,
    iterator: &str,
    instance: Instance,
    key: Option<&str>,
) -> Vec<(String, String)> {
    let pick = |part: &str| match (instance, key) {
        (Instance::Last, _) => format!("reverse([for key, value in {over} : {part}])[0]"),
        (Instance::Named, None) => format!("[for key, value in {over} : {part}][0]"),
        (Instance::Named, Some(key)) => {
            format!("[for key, value in {over} : {part} if key == {key}][0]")
        }
    };
    ["key", "value"]
        .map(|part| (format!("{iterator}.{part}"), pick(part)))
        .into()
}

fn replace_within(
    source: &Source,
    span: Range<usize>,
    replacements: &[(String, String)],
) -> Vec<Cut> {
    let mut cuts = Vec::new();
    for (name, text) in replacements {
        for found in uses(&source.text[span.clone()], name) {
            cuts.push(source.replace(span.start + found.start..span.start + found.end, text));
        }
    }
    cuts
}

/// Adds a part for each `dynamic` block in `body`, which makes it one plain block.
fn add_dynamic_blocks(source: &Source, body: &Body, parts: &mut Vec<Part>) {
    for block in body.blocks() {
        if block.has_ident("dynamic") {
            parts.extend(collapse_dynamic_block(source, block).map(Part::from));
        } else {
            add_dynamic_blocks(source, &block.body, parts);
        }
    }
}

fn collapse_dynamic_block(source: &Source, block: &Block) -> Option<Vec<Cut>> {
    let name = block.labels.first()?.as_str();
    let text_of = |key: &str| value_text(source.text, block.body.get_attribute(key)?);
    let iterator = text_of("iterator").unwrap_or(name);
    let element = element_of(text_of("for_each")?, iterator, Instance::Named, None);
    let (whole, content) = (
        block.span()?,
        block.body.get_blocks("content").next()?.span()?,
    );
    let mut cuts = replace_within(source, content.clone(), &element);
    cuts.push(source.replace(whole.start..content.start + "content".len(), name));
    cuts.push(Cut::Bytes(source.at.clone(), content.end..whole.end));
    Some(cuts)
}

/// The cuts that leave one instance of `address`, with no key, in a `resource` of a state.
fn collapse_in_state(
    file: &Pointer,
    at: &Pointer,
    resource: &Value,
    address: &str,
    instance: Instance,
    key: Option<&str>,
) -> Vec<Cut> {
    let module = resource["module"].as_str().unwrap_or_default();
    if let Some(start) = module.find(address)
        && let Some(index) = index_at(module, start + address.len())
    {
        let own_key = &module[index.start + 1..index.end - 1];
        if key.is_some_and(|key| key != own_key) {
            return vec![Cut::Inner(file.clone(), at.clone())];
        }
        let plain = [&module[..index.start], &module[index.end..]].concat();
        return vec![Cut::ReplaceInner(file.clone(), at.join("module"), plain)];
    }
    let instances = resource["instances"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    if address_in_state(resource) != address {
        return Vec::new();
    }
    let key = key.and_then(|key| serde_json::from_str::<Value>(key).ok());
    let kept = match (instance, key) {
        (Instance::Last, _) => instances.len().checked_sub(1),
        (Instance::Named, None) => Some(0),
        (Instance::Named, Some(key)) => instances.iter().position(|own| own["index_key"] == key),
    };
    let mut cuts = Vec::new();
    for position in 0..instances.len() {
        let mut gone = at.join("instances").join(&position.to_string());
        if Some(position) == kept {
            gone = gone.join("index_key");
        }
        cuts.push(Cut::Inner(file.clone(), gone));
    }
    cuts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reduce::cut::without;

    fn collapsed(files: Value, named: &str) -> Value {
        let document = json!({ "files": files });
        let parts = collapse(&document, Instance::Named, named);
        without(&document, &parts, (0..parts.len()).collect())["files"].take()
    }

    #[test]
    fn the_named_instance_stays_in_the_block_its_users_and_the_state() {
        let main = "resource \"a_b\" \"c\" {\n  count = 3\n  name = \"n${count.index}\"\n}\nlocals {\n  id = a_b.c[2].id\n}\n";
        let instances =
            [0, 1, 2].map(|key| json!({ "index_key": key, "attributes": { "id": key } }));
        let state =
            json!({ "resources": [{ "type": "a_b", "name": "c", "instances": instances }] });
        let files = collapsed(
            json!({ "main.tf": main, "s.tfstate": state.to_string() }),
            "module.m.a_b.c[1]",
        );
        assert_eq!(
            files["main.tf"],
            "resource \"a_b\" \"c\" {\n  name = \"n${1}\"\n}\nlocals {\n  id = a_b.c.id\n}\n"
        );
        let state: Value = serde_json::from_str(files["s.tfstate"].as_str().unwrap()).unwrap();
        assert_eq!(
            state["resources"][0]["instances"],
            json!([{ "attributes": { "id": 1 } }])
        );
    }

    #[test]
    fn a_dynamic_block_becomes_a_plain_one() {
        let main = "resource \"a_b\" \"c\" {\n  dynamic \"rule\" {\n    for_each = var.r\n    content {\n      port = rule.value\n    }\n  }\n}\n";
        assert_eq!(
            collapsed(json!({ "main.tf": main }), "")["main.tf"],
            "resource \"a_b\" \"c\" {\n  rule {\n      port = [for key, value in var.r : value][0]\n    }\n}\n"
        );
    }
}
