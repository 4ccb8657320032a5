//! A block's attribute values, as the protocol carries them in MessagePack.

use super::{Attribute, messages::DynamicValue};
use anyhow::{Result, bail};
use rmpv::Value;
use std::collections::BTreeMap;

/// Configuration, plan or state; also the value of a map attribute.
#[derive(Clone, Default)]
pub struct Object(BTreeMap<String, Value>);

impl Object {
    /// A string attribute; empty when null, as in Terraform's own SDK.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).as_str().unwrap_or_default()
    }

    /// A map attribute; `None` when null.
    pub fn map(&self, name: &str) -> Option<Self> {
        self.get(name)
            .as_map()
            .map(|entries| Self::from_entries(entries))
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub(super) fn set_unknown(&mut self, name: &str) {
        self.set(name, Value::Ext(0, vec![0]));
    }

    pub(super) fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Nil)
    }

    /// `None` for null, which is how the protocol says that a resource does not exist.
    pub(super) fn decode(wire: &DynamicValue) -> Result<Option<Self>> {
        Self::from_value(rmpv::decode::read_value(&mut wire.msgpack.as_slice())?)
    }

    pub(super) fn from_value(value: Value) -> Result<Option<Self>> {
        match value {
            Value::Nil => Ok(None),
            Value::Map(entries) => Ok(Some(Self::from_entries(&entries))),
            other => bail!("expected an object, got {other}"),
        }
    }

    /// The core takes exactly the schema's attributes, so absent ones are sent as null.
    pub(super) fn encode(object: Option<&Self>, schema: &[Attribute]) -> Result<DynamicValue> {
        let value = object.map_or(Value::Nil, |object| {
            let entry = |field: &Attribute| (field.name.into(), object.get(field.name).clone());
            Value::Map(schema.iter().map(entry).collect())
        });
        let mut msgpack = Vec::new();
        rmpv::encode::write_value(&mut msgpack, &value)?;
        Ok(DynamicValue { msgpack })
    }

    fn from_entries(entries: &[(Value, Value)]) -> Self {
        let named = |(key, value): &(Value, Value)| Some((key.as_str()?.to_owned(), value.clone()));
        Self(entries.iter().filter_map(named).collect())
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Map(
            object
                .0
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    }
}
