//! Stands in for `mongodb/mongodbatlas`: cloud provider access, and the encryption that needs it.

mod access;
mod api;
mod encryption;

use super::{StandIn, Version};
use crate::plugin::{Attribute, Kind, Provider, Resource};

pub(super) static STAND_IN: StandIn = StandIn {
    namespace: "mongodb",
    name: "mongodbatlas",
    versions: || vec![Version(0, 8, 2), SPLIT_RESOURCES],
    provider,
};

const SPLIT_RESOURCES: Version = Version(0, 9, 0);

fn provider(version: Version) -> Provider {
    let mut resources: Vec<Box<dyn Resource>> = vec![
        Box::new(access::Access),
        Box::new(encryption::EncryptionAtRest),
    ];
    if version >= SPLIT_RESOURCES {
        resources.push(Box::new(access::Setup));
        resources.push(Box::new(access::Authorization));
    }
    Provider {
        attributes: ["public_key", "private_key"]
            .map(|name| Attribute::optional(name, Kind::Text))
            .into(),
        configure: Box::new(|_| Ok(())),
        resources,
    }
}
