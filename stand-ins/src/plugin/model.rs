//! What a provider module describes; the rest of `plugin` turns it into the protocol.

use super::Object;
use anyhow::{Result, bail};

/// Acts on the `provider` block.
type Configure = Box<dyn Fn(&Object) -> Result<()> + Send + Sync>;

/// A provider at one version.
pub struct Provider {
    pub attributes: Vec<Attribute>,
    pub configure: Configure,
    pub resources: Vec<Box<dyn Resource>>,
}

/// A resource type. An error's text becomes the summary of a diagnostic.
pub trait Resource: Send + Sync {
    fn name(&self) -> &'static str;

    /// Every attribute but `id`, which all resources have.
    fn attributes(&self) -> Vec<Attribute>;

    fn create(&self, planned: Object) -> Result<Object>;

    /// `None` when the object is gone.
    fn read(&self, state: Object) -> Result<Option<Object>> {
        Ok(Some(state))
    }

    fn update(&self, planned: Object) -> Result<Object> {
        Ok(planned)
    }

    fn delete(&self, _state: &Object) -> Result<()> {
        Ok(())
    }

    /// Enough state for `read` to find the object.
    fn import(&self, _id: &str) -> Result<Object> {
        bail!("the stand-in cannot import {}", self.name())
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Flag,
    TextMap,
}

/// Who gives an attribute its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Required,
    Optional,
    Computed,
}

pub struct Attribute {
    pub name: &'static str,
    pub kind: Kind,
    pub presence: Presence,
    pub forces_replacement: bool,
}

impl Attribute {
    pub fn required(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            presence: Presence::Required,
            forces_replacement: false,
        }
    }

    pub fn optional(name: &'static str, kind: Kind) -> Self {
        Self {
            presence: Presence::Optional,
            ..Self::required(name, kind)
        }
    }

    pub fn computed(name: &'static str, kind: Kind) -> Self {
        Self {
            presence: Presence::Computed,
            ..Self::required(name, kind)
        }
    }

    pub fn forcing_replacement(self) -> Self {
        Self {
            forces_replacement: true,
            ..self
        }
    }
}
