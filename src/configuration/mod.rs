//! What the harness needs to know about the Terraform configuration in a scenario's files.
//!
//! A file that does not parse may be the bug, so it is never an error here: it is passed through,
//! and searched with patterns for the providers that it seems to need.

mod backend;
mod literals;
mod module_graph;
mod pins;
mod requirements;
mod syntax;

pub use backend::has_remote_state;
pub use literals::{Literal, identifiers, list_items, literals};
pub use module_graph::{join, reached_folders};
pub use pins::{Unpinned, unpin};
pub use requirements::Requirements;
pub use syntax::{Node, NodeKind, SyntaxError, parse, parse_leniently, parse_native, syntax_error};

/// The dependency lock file's name.
pub const LOCK_FILE: &str = ".terraform.lock.hcl";
