//! Why and where: the rule that a grid follows, and the causes of a boundary.

mod conditions;

pub use conditions::{Condition, conditions};
use serde::{Deserialize, Serialize};

/// Something that may explain a boundary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    /// An experiment that undid it gave one side the other side's outcome.
    pub confirmed: bool,
}
