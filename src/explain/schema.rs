//! What changed in a provider's schema, in the parts that the scenario uses.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::side::differing_lines;
use super::usage::{BlockType, Usage};
use super::{Cause, CauseKind, Side};
use crate::axis::{self, Axis, Component, Revision};
use crate::runner::{Interrupted, Session, provider_schema};
use crate::terraform::{Attribute, Block, Function, Nested, ProviderSchema};
use crate::text::regex;

/// The most changes that one boundary keeps.
const MAX_CHANGES: usize = 40;

/// How closely a change is tied to the bug, closest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    /// Its name is in what only one side showed.
    InSymptom,
    /// The configuration sets it, or it affects the whole block.
    InConfiguration,
    /// It belongs to a block that the configuration has.
    Unused,
}

/// One difference between two schemas.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaChange {
    /// The name of the attribute, block, resource or function that changed.
    pub name: String,
    /// What the newer version does, such as "removes the argument vpc of aws_eip".
    text: String,
    pub relevance: Relevance,
}

impl SchemaChange {
    pub fn cause(&self, newer: &Revision) -> Cause {
        Cause::candidate(CauseKind::Schema, format!("{newer} {}", self.text))
            .relevant_if(self.relevance != Relevance::Unused)
    }
}

/// The changes across a boundary on a provider's axis, most relevant first. There are none if a
/// schema cannot be read, as when the bug is that the provider does not start.
pub async fn changes(
    session: &Session,
    axis: &Axis,
    sides: &[Side; 2],
) -> Result<Vec<SchemaChange>> {
    let Some(component @ Component::Provider(provider)) = axis.component() else {
        return Ok(Vec::new());
    };
    let read = async |side: &Side| {
        let version = axis::Value::Revision(side.revision.clone());
        let cell = side.cell.at(&Axis::Version(component.clone()), version);
        provider_schema(session, &cell, provider).await
    };
    let [before, after] = sides;
    let (old, new) = match tokio::join!(Box::pin(read(before)), Box::pin(read(after))) {
        (Ok(old), Ok(new)) => (old, new),
        (Err(error), _) | (_, Err(error)) if error.is::<Interrupted>() => return Err(error),
        _ => return Ok(Vec::new()),
    };
    let mut usage = Usage::of(&after.cell, session.profile);
    usage
        .blocks
        .retain(|block, _| block.keyword != "provider" || *block.name == *provider.name);
    // A provider is configured even if it has no block.
    let configuration = BlockType {
        keyword: "provider",
        name: provider.name.to_string(),
    };
    usage.blocks.entry(configuration).or_default();
    Ok(compare(&old, &new, &usage, &differing_lines(before, after)))
}

fn compare(
    old: &ProviderSchema,
    new: &ProviderSchema,
    usage: &Usage,
    symptom: &str,
) -> Vec<SchemaChange> {
    let symptom_words: BTreeSet<&str> = regex!(r"\w+")
        .find_iter(symptom)
        .map(|word| word.as_str())
        .collect();
    let mut changes = Vec::new();
    for (block, configured) in &usage.blocks {
        let owner = match block.keyword {
            "data" => format!("the data source {}", block.name),
            "ephemeral" => format!("the ephemeral resource {}", block.name),
            "provider" => "the provider's configuration".to_owned(),
            _ => block.name.clone(),
        };
        let [old, new] = [old, new].map(|schema| schema.of_block(block.keyword, &block.name));
        if let Some(text) = whole_block_change(old, new, &owner) {
            changes.push(SchemaChange {
                name: block.name.clone(),
                text,
                relevance: Relevance::InConfiguration,
            });
        }
        if let (Some(old), Some(new)) = (old, new) {
            let mut comparison = BodyComparison {
                owner: &owner,
                configured,
                symptom_words: &symptom_words,
                changes: &mut changes,
            };
            comparison.compare(&old.block, &new.block, "");
        }
    }
    for name in &usage.functions {
        if let Some(verb) = function_change(old.functions.get(name), new.functions.get(name)) {
            changes.push(SchemaChange {
                name: name.clone(),
                text: format!("{verb} the function {name}"),
                relevance: Relevance::InConfiguration,
            });
        }
    }
    changes.sort_by_key(|change| change.relevance);
    changes.truncate(MAX_CHANGES);
    changes
}

fn whole_block_change(old: Option<&Nested>, new: Option<&Nested>, owner: &str) -> Option<String> {
    match (old, new) {
        (None, Some(_)) => Some(format!("adds {owner}")),
        (Some(_), None) => Some(format!("removes {owner}")),
        (Some(old), Some(new)) if new.block.deprecated && !old.block.deprecated => {
            Some(format!("deprecates {owner}"))
        }
        (Some(old), Some(new)) if old.version != new.version => Some(format!(
            "changes the schema version of {owner} from {} to {}, so existing state is upgraded",
            old.version, new.version
        )),
        _ => None,
    }
}

fn function_change(old: Option<&Function>, new: Option<&Function>) -> Option<&'static str> {
    match (old, new) {
        _ if old == new => None,
        (None, _) => Some("adds"),
        (_, None) => Some("removes"),
        (Some(old), Some(new)) if old.deprecation_message != new.deprecation_message => {
            new.deprecation_message.as_ref().map(|_| "deprecates")
        }
        _ => Some("changes the signature of"),
    }
}

/// Compares the attributes and nested blocks of one type of block.
struct BodyComparison<'a> {
    /// How sentences name the block.
    owner: &'a str,
    configured: &'a BTreeSet<String>,
    symptom_words: &'a BTreeSet<&'a str>,
    changes: &'a mut Vec<SchemaChange>,
}

impl BodyComparison<'_> {
    /// `prefix` is the path of the nested block, with a dot after it.
    fn compare(&mut self, old: &Block, new: &Block, prefix: &str) {
        let owner = self.owner;
        for name in old.attributes.keys().merge(new.attributes.keys()).dedup() {
            let path = format!("{prefix}{name}");
            match (old.attributes.get(name), new.attributes.get(name)) {
                (None, Some(added)) => {
                    let (noun, flags) = (noun(added), flags(added));
                    self.add(name, format!("adds the {noun} {path} ({flags}) to {owner}"));
                }
                (Some(removed), None) => {
                    self.add(
                        name,
                        format!("removes the {} {path} of {owner}", noun(removed)),
                    );
                }
                (Some(old), Some(new)) => {
                    let subject = format!("the {} {path} of {owner}", noun(old));
                    for text in attribute_changes(old, new, &subject) {
                        self.add(name, text);
                    }
                    if let (Some(old), Some(new)) = (&old.nested_type, &new.nested_type) {
                        self.compare(old, new, &format!("{path}."));
                    }
                }
                (None, None) => {}
            }
        }
        for name in old.block_types.keys().merge(new.block_types.keys()).dedup() {
            let path = format!("{prefix}{name}");
            match (old.block_types.get(name), new.block_types.get(name)) {
                (Some(old), Some(new)) => {
                    let subject = format!("the block {path} of {owner}");
                    for text in nested_block_changes(old, new, &subject) {
                        self.add(name, text);
                    }
                    self.compare(&old.block, &new.block, &format!("{path}."));
                }
                (None, _) => self.add(name, format!("adds the block {path} to {owner}")),
                (_, None) => self.add(name, format!("removes the block {path} of {owner}")),
            }
        }
    }

    fn add(&mut self, name: &str, text: String) {
        let is_configured = self.configured.contains(name);
        // A plain word such as `name` or `value` is in many messages that are not about it.
        let is_distinctive = is_configured || name.contains('_');
        let relevance = if self.symptom_words.contains(name) && is_distinctive {
            Relevance::InSymptom
        } else if is_configured || self.symptom_words.contains(name) {
            Relevance::InConfiguration
        } else {
            Relevance::Unused
        };
        self.changes.push(SchemaChange {
            name: name.to_owned(),
            text,
            relevance,
        });
    }
}

fn attribute_changes(old: &Attribute, new: &Attribute, subject: &str) -> Vec<String> {
    let mut changes = Vec::new();
    if old.value_type != new.value_type {
        let (old, new) = (type_name(&old.value_type), type_name(&new.value_type));
        let types = if old == new {
            String::new()
        } else {
            format!(" from {old} to {new}")
        };
        changes.push(format!("changes the type of {subject}{types}"));
    }
    if flags(old) != flags(new) {
        changes.push(format!(
            "makes {subject} {} (it was {})",
            flags(new),
            flags(old)
        ));
    }
    if new.deprecated && !old.deprecated {
        changes.push(format!("deprecates {subject}"));
    }
    changes
}

fn nested_block_changes(old: &Nested, new: &Nested, subject: &str) -> Vec<String> {
    let mut changes = Vec::new();
    if old.nesting_mode != new.nesting_mode {
        let (old, new) = (&old.nesting_mode, &new.nesting_mode);
        changes.push(format!(
            "changes the nesting of {subject} from {old} to {new}"
        ));
    }
    if old.min_items == 0 && new.min_items > 0 {
        changes.push(format!("makes {subject} required"));
    }
    if new.block.deprecated && !old.block.deprecated {
        changes.push(format!("deprecates {subject}"));
    }
    changes
}

/// Terraform's documentation calls what can be set an argument, and the rest attributes.
fn noun(attribute: &Attribute) -> &'static str {
    if attribute.required || attribute.optional {
        "argument"
    } else {
        "attribute"
    }
}

/// Such as "optional, computed".
fn flags(attribute: &Attribute) -> String {
    let all = [
        (attribute.required, "required"),
        (attribute.optional, "optional"),
        (attribute.computed, "computed"),
        (attribute.sensitive, "sensitive"),
        (attribute.write_only, "write-only"),
    ];
    all.iter()
        .filter(|(is_set, _)| *is_set)
        .map(|(_, name)| name)
        .join(", ")
}

/// A type as HCL writes it, without the attributes of objects.
fn type_name(json: &Value) -> String {
    match (json.as_str(), json[0].as_str()) {
        (Some(primitive), _) => primitive.to_owned(),
        (_, Some(kind @ ("list" | "set" | "map"))) => format!("{kind}({})", type_name(&json[1])),
        (_, kind) => kind.unwrap_or("nested attributes").to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_to_what_is_used_are_named_with_the_symptoms_first() {
        let schema = |json| serde_json::from_value::<ProviderSchema>(json).unwrap();
        let old = schema(json!({
            "resource_schemas": {
                "a_thing": { "block": {
                    "attributes": {
                        "label": { "type": "string", "optional": true },
                        "size": { "type": "string", "optional": true },
                        "vpc": { "type": "bool", "optional": true },
                    },
                    "block_types": { "rule": { "nesting_mode": "list", "block": {
                        "attributes": { "port": { "type": "number", "optional": true } },
                    } } },
                } },
                "a_unused": { "block": {} },
            },
            "functions": { "parse": { "return_type": "string" } },
        }));
        let new = schema(json!({
            "provider": { "block": { "attributes": { "retries": { "type": "number", "optional": true } } } },
            "resource_schemas": { "a_thing": { "version": 1, "block": {
                "attributes": {
                    "label": { "type": "string", "optional": true, "deprecated": true },
                    "size": { "type": ["list", "number"], "optional": true },
                },
                "block_types": { "rule": { "nesting_mode": "list", "block": {
                    "attributes": { "port": { "type": "number", "required": true } },
                } } },
            } } },
            "functions": { "parse": { "return_type": "number" } },
        }));
        let block = |keyword, name: &str| BlockType {
            keyword,
            name: name.to_owned(),
        };
        let usage = Usage {
            blocks: [
                (
                    block("resource", "a_thing"),
                    ["size", "vpc", "port"].map(String::from).into(),
                ),
                (block("provider", "a"), BTreeSet::new()),
            ]
            .into(),
            functions: ["parse".to_owned()].into(),
            ..Usage::default()
        };
        let changes = compare(
            &old,
            &new,
            &usage,
            "An argument named \"vpc\" is not expected here.",
        );
        let lines = changes
            .iter()
            .map(|change| format!("{:?}: {}", change.relevance, change.text));
        assert_eq!(
            lines.collect_vec(),
            [
                "InSymptom: removes the argument vpc of a_thing",
                "InConfiguration: changes the schema version of a_thing from 0 to 1, so existing state is upgraded",
                "InConfiguration: changes the type of the argument size of a_thing from string to list(number)",
                "InConfiguration: makes the argument rule.port of a_thing required (it was optional)",
                "InConfiguration: changes the signature of the function parse",
                "Unused: adds the argument retries (optional) to the provider's configuration",
                "Unused: deprecates the argument label of a_thing",
            ]
        );
    }
}
