//! Reads output values straight from a saved plan.
//!
//! `show -json` starts the core and every provider again, which costs as much as a third of the
//! cell, and most plans are read only for their outputs. The file's format is internal, so this
//! answers only for what it fully understands, and `show -json` is asked about everything else.

use std::io::{Cursor, Read};

use prost::Message;
use rmpv::Value as Packed;
use serde_json::Value;

use super::{SENSITIVE, UNKNOWN, Values};

/// The format's version from Terraform 0.12 on, and in OpenTofu.
const FORMAT: u64 = 3;
/// A larger plan is left to `show`.
pub const MAX_PLAN: u64 = 8 << 20;

#[derive(Message)]
struct Plan {
    #[prost(uint64, tag = "1")]
    version: u64,
    #[prost(message, repeated, tag = "4")]
    outputs: Vec<Output>,
}

#[derive(Message)]
struct Output {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    change: Option<Change>,
    #[prost(bool, tag = "3")]
    sensitive: bool,
}

#[derive(Message)]
struct Change {
    #[prost(int32, tag = "1")]
    action: i32,
    /// The value before, the value after, or both, as the action needs.
    #[prost(message, repeated, tag = "2")]
    values: Vec<Dynamic>,
}

#[derive(Message)]
struct Dynamic {
    #[prost(bytes = "vec", tag = "1")]
    msgpack: Vec<u8>,
}

/// The planned outputs, exactly as [`super::read_plan`] would give them, or `None`.
pub fn read_planned_outputs(file: &[u8]) -> Option<Values> {
    let (no_op, create, update, delete) = (0, 1, 3, 5);
    let mut bytes = Vec::new();
    zip::ZipArchive::new(Cursor::new(file))
        .ok()?
        .by_name("tfplan")
        .ok()?
        .take(MAX_PLAN)
        .read_to_end(&mut bytes)
        .ok()?;
    let plan = Plan::decode(&*bytes)
        .ok()
        .filter(|plan| plan.version == FORMAT && (bytes.len() as u64) < MAX_PLAN)?;
    let mut values = Values::new();
    for Output {
        name,
        change,
        sensitive,
    } in plan.outputs
    {
        let change =
            change.filter(|change| [no_op, create, update, delete].contains(&change.action))?;
        if change.action == delete {
            continue;
        }
        let packed =
            rmpv::decode::read_value_with_max_depth(&mut &*change.values.last()?.msgpack, 128)
                .ok()?;
        match (json(&packed, false)?, sensitive) {
            (Value::Null, true) => return None,
            (Value::Null, false) => None,
            (_, true) => values.insert(name, SENSITIVE.into()),
            (value, false) => values.insert(name, value),
        };
    }
    Some(values)
}

/// `has_numbers` says whether the value's type has a number in it anywhere.
fn json(packed: &Packed, has_numbers: bool) -> Option<Value> {
    Some(match packed {
        Packed::Nil => Value::Null,
        Packed::Ext(..) => UNKNOWN.into(),
        Packed::Boolean(value) => (*value).into(),
        Packed::Integer(value) => value.as_i64()?.into(),
        // A number that fits no machine type is packed as a string.
        Packed::String(text) => text
            .as_str()
            .filter(|text| !has_numbers || text.parse::<f64>().is_err())?
            .into(),
        Packed::Array(items) => match &items[..] {
            [Packed::Binary(kind), value] => {
                json(value, String::from_utf8_lossy(kind).contains("\"number\""))?
            }
            items => items
                .iter()
                .map(|item| json(item, has_numbers))
                .collect::<Option<_>>()?,
        },
        Packed::Map(entries) => {
            let entry = |(key, value): &(Packed, Packed)| {
                Some((key.as_str()?.to_owned(), json(value, has_numbers)?))
            };
            Value::Object(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        Packed::F32(_) | Packed::F64(_) | Packed::Binary(_) => return None,
    })
}
