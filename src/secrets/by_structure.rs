//! Finds the values that the structure of a document marks as secret: by a name above them, by a
//! flag or a label beside them, or by the shape of a secret store's reply.

use std::collections::HashSet;

use super::flow::{Mark, Step, Target};
use super::names::{self, Evidence};
use crate::configuration::{Entry, Value};

/// Blocks whose labels are chosen by the author, and say nothing about their attributes.
const LABELLED: &str = "resource data ephemeral module provider variable output run check";

/// The secret values below `value`. `text` is what the tree was read from.
pub(super) fn targets<'a>(value: &'a Value, text: &str) -> Vec<Target<'a>> {
    let mut targets = Vec::new();
    let mut label_holders = HashSet::new();
    for entry in value
        .entries()
        .iter()
        .filter(|entry| entry.is_block && names::among(LABELLED, &entry.key))
    {
        label_holders.insert(std::ptr::from_ref(&entry.value));
        if names::among("resource data ephemeral", &entry.key) {
            label_holders.extend(entry.value.children().into_iter().map(std::ptr::from_ref));
        }
    }
    // A sensitive output is often a whole object with one secret in it, so it has its own rule.
    let outputs: HashSet<*const Value> = value
        .blocks("output")
        .map(|output| std::ptr::from_ref(&output.value))
        .collect();
    for node in value.descendants() {
        match node {
            Value::Object(entries) if !label_holders.contains(&std::ptr::from_ref(node)) => {
                targets.extend(entries.iter().filter_map(named));
                if !outputs.contains(&std::ptr::from_ref(node)) {
                    targets.extend(labelled(node, text));
                }
                targets.extend(stored(node, text));
            }
            Value::Call(function, arguments) if function == "sensitive" => {
                let mark = Mark::new("sensitive()", Evidence::Declared);
                targets.extend(
                    arguments
                        .iter()
                        .map(|argument| Target::new(argument, mark.clone())),
                );
            }
            _ => {}
        }
    }
    targets
}

fn named(entry: &Entry) -> Option<Target<'_>> {
    let mut evidence = names::evidence(&entry.key)?;
    // A block such as `secret { ... }` mostly holds settings, and its secrets have names of their own.
    if entry.is_block {
        evidence = evidence.min(Evidence::Weak);
    }
    Some(Target::new(&entry.value, Mark::new(&entry.key, evidence)))
}

/// Whether a block or an object has a flag that says that its value is secret.
pub(super) fn is_flagged(object: &Value, text: &str) -> bool {
    [
        "sensitive",
        "ephemeral",
        "secret",
        "is_secret",
        "masked",
        "secured",
        "secure",
    ]
    .iter()
    .any(|flag| {
        object.get(flag).is_some_and(|value| {
            matches!(value, Value::Bool(true)) || value.literal(text) == Some("true")
        })
    })
}

/// The value of `{ name = "DB_PASSWORD", value = ... }` or of `{ value = ..., sensitive = true }`.
fn labelled<'a>(object: &'a Value, text: &str) -> Option<Target<'a>> {
    let value = object
        .get("value")
        .or(object.get("ParameterValue"))
        .or(object.get("defaultValue"))?;
    let labels = ["name", "key", "ParameterKey", "OptionName", "variable"];
    let label = labels
        .iter()
        .find_map(|key| object.literal_of(key, text))
        .unwrap_or("value");
    let has_secret_type = object.literal_of("type", text).is_some_and(|kind| {
        names::among(
            "securestring secret secret_text sensitive",
            &kind.to_ascii_lowercase(),
        )
    });
    let evidence = if is_flagged(object, text) || has_secret_type {
        Evidence::Declared
    } else {
        names::evidence(label)?
    };
    Some(Target::new(value, Mark::new(label, evidence)))
}

/// What a secret store holds is secret under any name.
fn stored<'a>(object: &'a Value, text: &str) -> Vec<Target<'a>> {
    let has = |key| object.get(key).is_some();
    let id = object.literal_of("id", text).unwrap_or_default();
    let paths: &[&str] = match object.literal_of("kind", text) {
        Some("Secret") => &["data.*", "stringData.*"],
        Some("SecretList") => &["items.*.data.*"],
        // Vault's key-value engine, in versions 2 and 1.
        _ if has("lease_duration")
            && object
                .get("data")
                .is_some_and(|data| data.get("data").is_some()) =>
        {
            &["data.data.*"]
        }
        _ if has("lease_duration") && object.literal_of("mount_type", text) == Some("kv") => {
            &["data"]
        }
        // Azure: a Key Vault secret, the result of a key operation, and the reply to `listKeys`.
        _ if id.contains("/secrets/")
            || id.contains("/deletedsecrets/")
            || has("kid")
            || has("keyName") =>
        {
            &["value"]
        }
        // Google Secret Manager.
        _ if object
            .literal_of("name", text)
            .is_some_and(|name| name.contains("/secrets/")) =>
        {
            &["payload.data"]
        }
        // AWS Secrets Manager. The `Plaintext` of a KMS reply is a secret name.
        _ if has("SecretString") || has("SecretBinary") => &["SecretString", "SecretBinary"],
        _ => &[],
    };
    let target = |path: &&str| {
        let path = path.split('.').map(|key| {
            if key == "*" {
                Step::Any
            } else {
                Step::Key(key.to_owned())
            }
        });
        Target {
            value: object,
            path: path.collect(),
            mark: Mark::new("a stored secret", Evidence::Declared),
        }
    };
    paths.iter().map(target).collect()
}
