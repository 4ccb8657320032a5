//! The stand-ins, and the versions that each can be.

mod atlas;
mod boundary;
mod workload;

use crate::plugin::Provider;
use std::fmt::{self, Display, Formatter};

/// Major, minor and patch.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Version(u8, u8, u8);

impl Display for Version {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

struct StandIn {
    namespace: &'static str,
    name: &'static str,
    versions: fn() -> Vec<Version>,
    provider: fn(Version) -> Provider,
}

/// One version of one stand-in. It displays as `NAME VERSION`, the form that `build` stamps.
pub struct Release {
    stand_in: &'static StandIn,
    pub version: Version,
}

impl Release {
    pub fn source(&self) -> String {
        format!("{}/{}", self.stand_in.namespace, self.stand_in.name)
    }

    pub fn provider(&self) -> Provider {
        (self.stand_in.provider)(self.version)
    }
}

impl Display for Release {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.stand_in.name, self.version)
    }
}

pub fn releases() -> impl Iterator<Item = Release> {
    [&boundary::STAND_IN, &atlas::STAND_IN, &workload::STAND_IN]
        .into_iter()
        .flat_map(|stand_in| {
            (stand_in.versions)()
                .into_iter()
                .map(move |version| Release { stand_in, version })
        })
}
