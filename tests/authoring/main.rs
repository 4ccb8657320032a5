//! From a failing folder or an issue to a scenario, and from a result to something to share.

mod secrets;
#[path = "../support/mod.rs"]
mod support;
