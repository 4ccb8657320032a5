//! How a core talks to a provider: the handshake, attaching to one that is running already, and
//! the replies that carry its schema.

use std::collections::HashSet;
use std::net::SocketAddrV4;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::encoding::{self, DecodeContext, WireType};
use serde_json::json;

use crate::axis::ProviderId;
use crate::text::regex;

/// The variable that gives a core the providers that are running already.
pub const REATTACH_VARIABLE: &str = "TF_REATTACH_PROVIDERS";
/// A provider refuses to start without this public constant of the plugin protocol.
const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// A gRPC message starts with a flag for compression, and its length in four bytes.
const MESSAGE_HEADER: usize = 5;

/// The variables with which `provider` serves any client, without TLS and without logging.
pub fn launch_variables(provider: &ProviderId) -> [(String, String); 4] {
    let own_log = format!("TF_LOG_PROVIDER_{}", provider.name.to_uppercase());
    [
        ("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE),
        ("PLUGIN_PROTOCOL_VERSIONS", "5,6"),
        ("TF_LOG_SDK", "off"),
        (&own_log.replace('-', "_"), "off"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
}

/// What a provider prints once it is listening.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handshake {
    pub protocol: u8,
    /// The path of its Unix socket.
    pub socket: String,
}

impl Handshake {
    pub fn parse(line: &str) -> Option<Self> {
        let found = regex!(r"^1\|([56])\|unix\|([^|]+)\|grpc").captures(line)?;
        Some(Self {
            protocol: found[1].parse().ok()?,
            socket: found[2].to_owned(),
        })
    }

    /// The entry of [`REATTACH_VARIABLE`] for the process `pid`, reached at `address`. With `Test`,
    /// the core leaves the process running.
    pub fn reattach_entry(&self, pid: u32, address: SocketAddrV4) -> serde_json::Value {
        json!({
            "Protocol": "grpc",
            "ProtocolVersion": self.protocol,
            "Pid": pid,
            "Test": true,
            "Addr": { "Network": "tcp", "String": address.to_string() },
        })
    }
}

/// A call whose reply describes every type that a provider has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaCall {
    Schemas,
    Identities,
}

impl SchemaCall {
    /// The call that has this gRPC path, in version 5 or 6 of the protocol.
    pub fn at(path: &str) -> Option<Self> {
        match path.rsplit('/').next()? {
            "GetSchema" | "GetProviderSchema" => Some(Self::Schemas),
            "GetResourceIdentitySchemas" => Some(Self::Identities),
            _ => None,
        }
    }

    /// The numbers of the reply's fields that are maps from a type's name to its schema.
    fn fields_by_type(self) -> &'static [u32] {
        match self {
            // Resources, data sources, ephemeral resources, lists and actions.
            Self::Schemas => &[2, 3, 8, 9, 11],
            Self::Identities => &[1],
        }
    }
}

/// The reply to a [`SchemaCall`], split so that types can be left out. All else is kept byte for
/// byte, so fields that newer providers add come through.
#[derive(Debug)]
pub struct SchemaReply {
    /// Each field as it was encoded, with the name of the type if it describes one.
    fields: Vec<(Option<String>, Bytes)>,
}

/// An entry of a map, without its value.
#[derive(prost::Message)]
struct MapKey {
    #[prost(string, tag = "1")]
    name: String,
}

impl SchemaReply {
    /// Reads one uncompressed gRPC message.
    pub fn parse(call: SchemaCall, body: &Bytes) -> Option<Self> {
        if body.len() < MESSAGE_HEADER || body[0] != 0 {
            return None;
        }
        let mut rest = body.slice(MESSAGE_HEADER..);
        let mut fields = Vec::new();
        while rest.has_remaining() {
            let start = rest.clone();
            let (number, kind) = encoding::decode_key(&mut rest).ok()?;
            let mut name = None;
            if kind == WireType::LengthDelimited && call.fields_by_type().contains(&number) {
                let key: MapKey = prost::Message::decode_length_delimited(&mut rest).ok()?;
                name = Some(key.name);
            } else {
                encoding::skip_field(kind, number, &mut rest, DecodeContext::default()).ok()?;
            }
            fields.push((name, start.slice(..start.len() - rest.len())));
        }
        Some(Self { fields })
    }

    /// The gRPC message with only those types whose names are among `words`.
    pub fn with_only(&self, words: &HashSet<String>) -> Bytes {
        let mut body = BytesMut::zeroed(MESSAGE_HEADER);
        for (name, encoded) in &self.fields {
            if name.as_ref().is_none_or(|name| words.contains(name)) {
                body.put_slice(encoded);
            }
        }
        let length = (body.len() - MESSAGE_HEADER) as u32;
        body[1..MESSAGE_HEADER].copy_from_slice(&length.to_be_bytes());
        body.freeze()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use prost::Message;

    use super::*;

    #[derive(PartialEq, Message)]
    struct Reply {
        #[prost(string, tag = "1")]
        provider: String,
        #[prost(btree_map = "string, string", tag = "2")]
        resources: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = "7")]
        functions: BTreeMap<String, String>,
        #[prost(uint32, tag = "40")]
        added_later: u32,
    }

    fn message(resources: &[&str]) -> Bytes {
        let entry = |name: &&str| (name.to_string(), format!("the schema of {name}"));
        let reply = Reply {
            provider: "settings".into(),
            resources: resources.iter().map(entry).collect(),
            functions: ["parse"].iter().map(entry).collect(),
            added_later: 7,
        };
        let length = (reply.encoded_len() as u32).to_be_bytes();
        [&[0], &length[..], &reply.encode_to_vec()].concat().into()
    }

    #[test]
    fn only_unused_types_are_left_out() {
        let reply = SchemaReply::parse(SchemaCall::Schemas, &message(&["a_b", "a_c", "a_d"]));
        let words = ["a_c".to_owned(), "other".to_owned()].into();
        assert_eq!(reply.unwrap().with_only(&words), message(&["a_c"]));
    }

    #[test]
    fn a_reply_that_is_cut_short_is_refused() {
        let whole = message(&["a_b"]);
        assert!(SchemaReply::parse(SchemaCall::Schemas, &whole.slice(..20)).is_none());
    }
}
