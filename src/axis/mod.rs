//! The vocabulary of the matrix: axes, the values on them, and ways to select values.

mod axes;
mod component;
mod selection;
mod version;

use std::fmt;
use std::str::FromStr;

pub use axes::{Axes, CommitId, Revision, Value};
pub use component::{Component, Product, ProviderId};
use schemars::JsonSchema;
pub use selection::{GitRange, Pick, Selection, Selections};
use serde::{Deserialize, Serialize};
pub use version::{Constraint, Version};

use crate::yaml::{as_text, checked_text};

checked_text!(
    /// The name of an image or a variant.
    Name,
    r"[^\s=,[:cntrl:]]+",
    "a name: leave out spaces, commas and `=`"
);
checked_text!(
    /// The name of a step, by which expectations and per-step axes refer to it.
    StepId,
    r"[^\s=,@:[:cntrl:]]+",
    "a step id: leave out spaces, commas, `=`, `:` and `@`"
);
checked_text!(
    /// The label of a `module` block.
    ModuleName,
    r"[\w-]+",
    "the name of a module block"
);

/// Ends the name of an image that adds glibc compatibility to a musl image.
const COMPAT_SUFFIX: &str = "-compat";

impl Name {
    /// The name of the image that is this one with glibc compatibility (`libc6-compat`) added.
    pub fn with_compat(&self) -> Self {
        Self(format!("{}{COMPAT_SUFFIX}", self.without_compat()).into())
    }

    /// The name of the image that this one adds glibc compatibility to, else its own name.
    pub fn without_compat(&self) -> &str {
        self.0.strip_suffix(COMPAT_SUFFIX).unwrap_or(&self.0)
    }
}

/// Where base images and binaries come from.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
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
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Profile {
    /// Pulled images, and the vendors' signed releases
    #[default]
    Upstream,
    /// Bases made from Debian packages, and conda-forge's rebuilds
    StandIn,
}

/// The processor that cells run on. The system is always Linux.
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
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Platform {
    #[serde(rename = "linux/amd64", alias = "amd64")]
    #[cfg_attr(feature = "cli", value(name = "linux/amd64", alias = "amd64"))]
    #[strum(to_string = "linux/amd64")]
    Amd64,
    #[serde(rename = "linux/arm64", alias = "arm64")]
    #[cfg_attr(feature = "cli", value(name = "linux/arm64", alias = "arm64"))]
    #[strum(to_string = "linux/arm64")]
    Arm64,
}

impl Platform {
    /// Linux on this machine's processor.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else {
        Self::Amd64
    };

    /// The processor's name in Go, and so in releases and images.
    pub fn arch(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

/// One dimension of the matrix. The order of the variants is the order of display.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Axis {
    Image,
    /// The version of the core or of a provider.
    Version(Component),
    /// The version in one step only, written `hashicorp/tls@create`. It typically says which
    /// version wrote the state.
    StepVersion(Component, StepId),
    /// The version of the calls of a registry or git module that have this name, written
    /// `module.vpc`. With a step, as in `module.vpc@apply`, it holds in that step only.
    Module(ModuleName, Option<StepId>),
    Variant,
    /// Not a dimension of a run, but `when` and `exclude` can name it.
    Profile,
}

impl Axis {
    /// Whether the values are versions, which have an order, take ranges and can be bisected.
    /// The values of other axes are names.
    ///
    /// An ordered axis need not belong to a program: ask [`Self::component`] for that.
    pub fn is_ordered(&self) -> bool {
        match self {
            Self::Version(_) | Self::StepVersion(..) | Self::Module(..) => true,
            Self::Image | Self::Variant | Self::Profile => false,
        }
    }

    /// Whether a cell can have a value on only one of the two: they are equal, or both are cores.
    pub fn is_same_dimension(&self, other: &Self) -> bool {
        self == other || (self.is_core() && other.is_core())
    }

    /// The program that has to be fetched for a value of this axis, if any.
    pub fn component(&self) -> Option<&Component> {
        match self {
            Self::Version(component) | Self::StepVersion(component, _) => Some(component),
            Self::Image | Self::Module(..) | Self::Variant | Self::Profile => None,
        }
    }

    /// The one step in which this axis holds, if it does not hold in all.
    pub fn step(&self) -> Option<&StepId> {
        match self {
            Self::StepVersion(_, step) | Self::Module(_, Some(step)) => Some(step),
            _ => None,
        }
    }

    /// The axis of the same program or module in every step.
    pub fn in_every_step(&self) -> Self {
        match self {
            Self::StepVersion(component, _) => Self::Version(component.clone()),
            Self::Module(name, _) => Self::Module(name.clone(), None),
            other => other.clone(),
        }
    }

    /// The axis of the same program or module in `step` only.
    pub fn in_step(&self, step: &StepId) -> Self {
        match self.in_every_step() {
            Self::Version(component) => Self::StepVersion(component, step.clone()),
            Self::Module(name, _) => Self::Module(name, Some(step.clone())),
            other => other,
        }
    }

    /// Whether this is `terraform` or `opentofu`. A cell has exactly one of the two.
    pub fn is_core(&self) -> bool {
        matches!(self, Self::Version(Component::Core(_)))
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let component = |name: &str| match name.parse() {
            Err(_) if !name.contains('/') => Err(format!(
                "`{name}` is not an axis: use image, terraform, opentofu, variant, \
                 module.NAME, or a provider such as hashicorp/random"
            )),
            parsed => parsed,
        };
        let ordered = |name: &str| match name.strip_prefix("module.") {
            Some(module) if !module.contains('/') => {
                module.parse().map(|module| Self::Module(module, None))
            }
            _ => component(name).map(Self::Version),
        };
        Ok(match (text, text.split_once('@')) {
            ("image", _) => Self::Image,
            ("variant", _) => Self::Variant,
            ("profile", _) => Self::Profile,
            (_, Some((name, step))) => ordered(name)?.in_step(&step.parse()?),
            (name, None) => ordered(name)?,
        })
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Image => f.write_str("image"),
            Self::Version(component) => component.fmt(f),
            Self::StepVersion(component, step) => write!(f, "{component}@{step}"),
            Self::Module(name, None) => write!(f, "module.{name}"),
            Self::Module(name, Some(step)) => write!(f, "module.{name}@{step}"),
            Self::Variant => f.write_str("variant"),
            Self::Profile => f.write_str("profile"),
        }
    }
}

as_text!(Axis);
