//! `cloud`: the clouds that a cell can use without an account.

use std::collections::BTreeSet;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::yaml::{Shorthand, deserialize_shorthand};

/// A cloud for which tfrepro supplies made-up credentials and the sign-in endpoints.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Cloud {
    Aws,
    Google,
    Azure,
    Kubernetes,
}

/// One cloud, or a list.
#[derive(Debug, Clone, Default, PartialEq, Eq, JsonSchema)]
pub struct Clouds(#[schemars(extend("type" = ["array", "string"]))] pub BTreeSet<Cloud>);

impl Serialize for Clouds {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.iter().exactly_one() {
            Ok(cloud) => cloud.serialize(out),
            Err(_) => self.0.serialize(out),
        }
    }
}

impl Shorthand for Clouds {
    type Long = BTreeSet<Cloud>;
    const EXPECTED: &'static str = "a cloud, or a list of clouds";

    fn from_short(text: &str) -> Result<Self, String> {
        let cloud = text.parse().map_err(|_| {
            format!("`{text}` is not a cloud: use aws, google, azure or kubernetes")
        })?;
        Ok(Self([cloud].into()))
    }
    fn from_long(clouds: BTreeSet<Cloud>) -> Result<Self, String> {
        Ok(Self(clouds))
    }
}
deserialize_shorthand!(Clouds);
