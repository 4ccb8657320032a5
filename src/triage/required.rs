//! Writes the arguments and blocks that a provider's schema requires.

use hcl_edit::structure::Block;
use serde_json::{Value as Type, json};

use super::candidate::{Insertion, MARK, MadeUpValue};
use super::values;
use crate::terraform;

/// How deep required blocks are nested.
const MAX_DEPTH: usize = 8;

/// Finds what `schema` requires and `block`, or a block in it, lacks.
pub fn complete(
    block: &Block,
    schema: &terraform::Block,
    place: &str,
    added: &mut Vec<MadeUpValue>,
    insertions: &mut Vec<Insertion>,
) {
    let has = |name: &str| {
        let is_dynamic = |nested: &Block| {
            nested
                .labels
                .first()
                .is_some_and(|label| label.as_str() == name)
        };
        block.body.has_attribute(name)
            || block.body.has_blocks(name)
            || block.body.get_blocks("dynamic").any(is_dynamic)
    };
    insertions.extend(Insertion::at(
        block,
        required_lines(schema, &has, place, added, 0),
    ));
    for nested in block.body.blocks() {
        if let Some(schema) = schema.block_types.get(nested.ident.as_str()) {
            complete(
                nested,
                &schema.block,
                &format!("{} of {place}", nested.ident.as_str()),
                added,
                insertions,
            );
        }
    }
}

fn required_lines(
    schema: &terraform::Block,
    has: &dyn Fn(&str) -> bool,
    place: &str,
    added: &mut Vec<MadeUpValue>,
    depth: usize,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, attribute) in &schema.attributes {
        if attribute.required && !has(name) {
            let forms = values::made_up(name, &attribute_type(attribute));
            let value = MadeUpValue {
                subject: format!("{name} in {place}"),
                argument: name.clone(),
                forms,
            };
            lines.push(value.line(&value.forms[0]));
            added.push(value);
        }
    }
    for (name, nested) in &schema.block_types {
        if nested.min_items > 0 && !has(name) && depth < MAX_DEPTH {
            let inner = required_lines(
                &nested.block,
                &|_| false,
                &format!("{name} of {place}"),
                added,
                depth + 1,
            );
            lines.push(format!("{name} {{ {}: {name} in {place}", MARK));
            lines.extend(inner.iter().map(|line| format!("  {line}")));
            lines.push("}".to_owned());
        }
    }
    lines
}

fn attribute_type(attribute: &terraform::Attribute) -> Type {
    let Some(nested) = &attribute.nested_type else {
        return attribute.value_type.clone();
    };
    let required = nested.attributes.iter().filter(|(_, field)| field.required);
    let fields: serde_json::Map<_, _> = required
        .map(|(name, field)| (name.clone(), attribute_type(field)))
        .collect();
    json!(["object", fields])
}
