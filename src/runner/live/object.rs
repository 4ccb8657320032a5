//! One real object, as a state or a plan describes it, and how it is recognised again.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use serde_json::Value;

use crate::scenario::Fingerprint;
use crate::store::Digest;
use crate::text::regex;

/// The attributes by which providers usually name an object.
const NAME_ATTRIBUTES: [&str; 6] = [
    "name",
    "bucket",
    "identifier",
    "key",
    "path",
    "function_name",
];
/// The endings of attributes that usually name the object that another belongs to.
const PARENT_ENDINGS: [&str; 8] = [
    "_id",
    "_arn",
    "_name",
    "url",
    "role",
    "user",
    "group",
    "repository",
];
const MAX_IMPORT_IDS: usize = 8;

/// One instance of a managed resource.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub address: String,
    pub id: Option<String>,
}

impl Object {
    /// `attributes` are those of a state or a plan.
    pub fn new(address: String, attributes: &Value) -> Self {
        Self {
            address,
            id: attributes["id"].as_str().map(str::to_owned),
        }
    }

    pub fn resource_type(&self) -> Option<&str> {
        let found =
            regex!(r#"([\w-]+)\.[\w-]+(?:\[(?:[0-9]+|".*")\])?$"#).captures(&self.address)?;
        Some(found.get(1)?.as_str())
    }

    pub fn id_fingerprint(&self) -> Option<Fingerprint> {
        Some(self.value_fingerprint(self.id.as_ref()?))
    }

    /// The fingerprints to keep of an object that exists: of its block, its id and its names.
    pub fn fingerprints(&self, attributes: &Value) -> BTreeSet<Fingerprint> {
        let mut all = BTreeSet::from([self.block_fingerprint()]);
        all.extend(self.id_fingerprint());
        all.extend(names(attributes).map(|name| self.value_fingerprint(name)));
        all
    }

    /// Whether creating this with the `planned` attributes could hit one of the `existing` objects.
    /// Any attribute may hold the id: that of a bucket's policy is the bucket's name.
    pub fn is_among(&self, planned: &Value, existing: &BTreeSet<Fingerprint>) -> bool {
        let values = planned
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, value)| value.as_str());
        let mut values = values.chain(names(planned));
        existing.contains(&self.block_fingerprint())
            || values.any(|value| existing.contains(&self.value_fingerprint(value)))
    }

    /// Instance keys are left out, since a key may have been replaced as a secret.
    fn block_fingerprint(&self) -> Fingerprint {
        fingerprint(&without_keys(&self.address))
    }

    /// Released states hold this form under `tfrepro_existing`, so it cannot change.
    fn value_fingerprint(&self, value: &str) -> Fingerprint {
        fingerprint(&format!(
            "{} {value}",
            self.resource_type().unwrap_or_default()
        ))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{} [id={id}]", self.address),
            None => f.write_str(&self.address),
        }
    }
}

fn fingerprint(text: &str) -> Fingerprint {
    Digest::of(text)
        .short(12)
        .to_string()
        .parse()
        .expect("a digest is hexadecimal")
}

/// The address of the block that made an instance.
pub fn without_keys(address: &str) -> String {
    regex!(r#"\[(?:[0-9]+|"(?:[^"\\]|\\.)*")\]"#)
        .replace_all(address, "")
        .into_owned()
}

/// The names among an object's attributes. A Kubernetes object has its name under `metadata`.
fn names(attributes: &Value) -> impl Iterator<Item = &str> {
    let values = NAME_ATTRIBUTES
        .iter()
        .map(|name| &attributes[name])
        .chain([&attributes["metadata"][0]["name"]]);
    values
        .filter_map(Value::as_str)
        .filter(|name| !name.is_empty())
}

/// The ids that an object with the `planned` attributes is likely to have for `terraform import`:
/// its name, its parent's, or the two joined. These are guesses for the provider to confirm.
pub fn likely_import_ids(planned: &Value) -> Vec<String> {
    let mut parents = Vec::new();
    for (attribute, value) in planned.as_object().into_iter().flatten() {
        if let Some(value) = value.as_str()
            && !value.is_empty()
            && PARENT_ENDINGS
                .iter()
                .any(|ending| attribute.ends_with(ending))
        {
            parents.push(value);
        }
    }
    let names = names(planned).collect_vec();
    let mut ids = Vec::new();
    match names[..] {
        [] => ids.extend(parents.iter().map(ToString::to_string)),
        [name] => ids.push(name.to_owned()),
        _ => ids.extend([names.join("/"), names[0].to_owned()]),
    }
    for (parent, name) in parents.iter().cartesian_product(&names) {
        ids.extend([format!("{parent}/{name}"), format!("{parent}:{name}")]);
    }
    ids.into_iter().unique().take(MAX_IMPORT_IDS).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::same_block("module.m[1].t_policy.a[\"other\"]", json!({}), true)]
    #[case::renamed_block("t_policy.b", json!({ "name": "prod" }), true)]
    #[case::id_in_another_attribute("t_policy.b", json!({ "project": "p-1" }), true)]
    #[case::other_name("t_policy.b", json!({ "name": "test", "region": "north" }), false)]
    #[case::other_type("t_role.b", json!({ "name": "prod" }), false)]
    fn an_existing_object_is_recognised(
        #[case] address: &str,
        #[case] planned: Value,
        #[case] want: bool,
    ) {
        let attributes = json!({ "id": "p-1", "name": "prod", "region": "north" });
        let existing = Object::new("module.m[0].t_policy.a[\"x]\"]".into(), &attributes)
            .fingerprints(&attributes);
        assert_eq!(
            Object::new(address.into(), &planned).is_among(&planned, &existing),
            want
        );
    }

    #[rstest]
    #[case(json!({ "bucket": "b", "policy": "{}" }), "b")]
    #[case(json!({ "bucket": "b", "key": "k" }), "b/k b")]
    #[case(json!({ "name": "n", "role": "r" }), "n r/n r:n")]
    #[case(json!({ "queue_url": "q" }), "q")]
    #[case(json!({ "cidr_block": "10.0.0.0/8" }), "")]
    fn import_ids_come_from_names_and_parents(#[case] planned: Value, #[case] want: &str) {
        assert_eq!(likely_import_ids(&planned).join(" "), want);
    }
}
