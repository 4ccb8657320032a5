//! The messages of `tfplugin5.proto` that the stand-ins use, with only the fields that they use.

use prost::Message;
use std::collections::BTreeMap;

#[derive(PartialEq, Message)]
pub struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    pub msgpack: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct Diagnostic {
    #[prost(int32, tag = "1")]
    pub severity: i32,
    #[prost(string, tag = "2")]
    pub summary: String,
}

#[derive(PartialEq, Message)]
pub struct AttributePath {
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<Step>,
}

#[derive(PartialEq, Message)]
pub struct Step {
    #[prost(string, tag = "1")]
    pub attribute_name: String,
}

#[derive(PartialEq, Message)]
pub struct Schema {
    #[prost(message, required, tag = "2")]
    pub block: Block,
}

#[derive(PartialEq, Message)]
pub struct Block {
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
}

#[derive(PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub type_json: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub required: bool,
    #[prost(bool, tag = "5")]
    pub optional: bool,
    #[prost(bool, tag = "6")]
    pub computed: bool,
}

#[derive(PartialEq, Message)]
pub struct SchemaResponse {
    #[prost(message, required, tag = "1")]
    pub provider: Schema,
    #[prost(btree_map = "string, message", tag = "2")]
    pub resource_schemas: BTreeMap<String, Schema>,
}

/// Both the request and the response of `PrepareProviderConfig`.
#[derive(PartialEq, Message)]
pub struct PrepareConfig {
    #[prost(message, required, tag = "1")]
    pub config: DynamicValue,
}

#[derive(PartialEq, Message)]
pub struct ConfigureRequest {
    #[prost(message, required, tag = "2")]
    pub config: DynamicValue,
}

#[derive(PartialEq, Message)]
pub struct ConfigureResponse {
    #[prost(message, repeated, tag = "1")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct UpgradeRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, required, tag = "3")]
    pub raw_state: RawState,
}

#[derive(PartialEq, Message)]
pub struct RawState {
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct ReadRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, required, tag = "2")]
    pub current_state: DynamicValue,
}

/// The response of both `UpgradeResourceState` and `ReadResource`.
#[derive(PartialEq, Message)]
pub struct StateResponse {
    #[prost(message, required, tag = "1")]
    pub state: DynamicValue,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

/// The request of both `PlanResourceChange` and `ApplyResourceChange`.
#[derive(PartialEq, Message)]
pub struct ChangeRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, required, tag = "2")]
    pub prior_state: DynamicValue,
    #[prost(message, required, tag = "3")]
    pub next_state: DynamicValue,
}

#[derive(PartialEq, Message)]
pub struct PlanResponse {
    #[prost(message, required, tag = "1")]
    pub planned_state: DynamicValue,
    #[prost(message, repeated, tag = "2")]
    pub requires_replace: Vec<AttributePath>,
    #[prost(bool, tag = "5")]
    pub legacy_type_system: bool,
}

#[derive(PartialEq, Message)]
pub struct ApplyResponse {
    #[prost(message, required, tag = "1")]
    pub new_state: DynamicValue,
    #[prost(message, repeated, tag = "3")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bool, tag = "4")]
    pub legacy_type_system: bool,
}

#[derive(PartialEq, Message)]
pub struct ImportRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(PartialEq, Message)]
pub struct ImportResponse {
    #[prost(message, repeated, tag = "1")]
    pub resources: Vec<ImportedResource>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct ImportedResource {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, required, tag = "2")]
    pub state: DynamicValue,
}
