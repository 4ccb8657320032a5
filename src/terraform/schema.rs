//! A provider's schema, as `providers schema -json` prints it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::yaml::is_default;

/// What one provider binary says about its configuration, resources and data sources.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderSchema {
    provider: Nested,
    resource_schemas: BTreeMap<String, Nested>,
    data_source_schemas: BTreeMap<String, Nested>,
    ephemeral_resource_schemas: BTreeMap<String, Nested>,
    pub functions: BTreeMap<String, Function>,
}

/// The signature of a provider's function.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    pub parameters: Vec<Parameter>,
    pub variadic_parameter: Option<Parameter>,
    pub return_type: Value,
    pub deprecation_message: Option<String>,
}

/// A parameter of a [`Function`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub value_type: Value,
    pub is_nullable: bool,
}

/// The schema of a resource or a nested block, with its state version or its nesting mode.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nested {
    pub block: Block,
    /// For a resource, the version of its state.
    #[serde(skip_serializing_if = "is_default")]
    pub version: u64,
    /// For a nested block: `single`, `list`, `set` or `map`.
    #[serde(skip_serializing_if = "is_default")]
    pub nesting_mode: String,
    #[serde(skip_serializing_if = "is_default")]
    pub min_items: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, Attribute>,
    #[serde(skip_serializing_if = "is_default")]
    pub block_types: BTreeMap<String, Nested>,
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attribute {
    /// In the core's JSON form, such as `"string"` or `["list", "number"]`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub value_type: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub computed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sensitive: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub write_only: bool,
    /// The attributes of an attribute that is an object or a collection of objects.
    #[serde(skip_serializing_if = "is_default")]
    pub nested_type: Option<Block>,
}

impl ProviderSchema {
    /// The body of the `provider` block.
    pub fn configuration(&self) -> &Block {
        &self.provider.block
    }

    /// The schema of a block that starts with `keyword`, such as `resource`, and has the type `name`.
    pub fn of_block(&self, keyword: &str, name: &str) -> Option<&Nested> {
        match keyword {
            "provider" => Some(&self.provider),
            "resource" => self.resource_schemas.get(name),
            "data" => self.data_source_schemas.get(name),
            "ephemeral" => self.ephemeral_resource_schemas.get(name),
            _ => None,
        }
    }

    /// Each type of resource, data source and ephemeral resource. A name can occur once for each.
    pub fn types(&self) -> impl Iterator<Item = (&str, &Block)> {
        let all = [
            &self.resource_schemas,
            &self.data_source_schemas,
            &self.ephemeral_resource_schemas,
        ];
        all.into_iter()
            .flatten()
            .map(|(name, nested)| (name.as_str(), &nested.block))
    }
}

impl Block {
    /// Every attribute at any depth, with the names that lead to it.
    pub fn all_attributes(&self) -> Vec<(Vec<&str>, &Attribute)> {
        let mut all = Vec::new();
        let mut pending = vec![(Vec::new(), self)];
        while let Some((path, block)) = pending.pop() {
            for (name, nested) in &block.block_types {
                pending.push(([&path[..], &[name.as_str()]].concat(), &nested.block));
            }
            for (name, attribute) in &block.attributes {
                let path = [&path[..], &[name.as_str()]].concat();
                if let Some(nested) = &attribute.nested_type {
                    pending.push((path.clone(), nested));
                }
                all.push((path, attribute));
            }
        }
        all
    }
}

/// Reads the output of `providers schema -json`. The keys are the providers' addresses.
pub fn read_schemas(json: &[u8]) -> Option<BTreeMap<String, ProviderSchema>> {
    #[derive(Deserialize)]
    struct Document {
        provider_schemas: BTreeMap<String, ProviderSchema>,
    }
    Some(
        serde_json::from_slice::<Document>(json)
            .ok()?
            .provider_schemas,
    )
}
