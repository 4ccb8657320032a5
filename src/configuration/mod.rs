//! What the harness needs to know about the Terraform configuration in a scenario's files.
//!
//! A file that does not parse may be the bug, so it is never an error here: it is passed through,
//! and searched with patterns for the providers that it seems to need.

mod backend;
mod module_graph;
mod pins;
mod positions;
mod read_data;
mod read_hcl;
mod registry;
mod repair;
mod requirements;
mod syntax;
mod value;

pub use backend::has_remote_state;
pub use module_graph::{join, reached_folders};
pub use pins::{Unpinned, unpin};
pub use positions::{identifiers, list_items, operands};
pub use read_data::read_data;
pub use read_hcl::{interpolations, read_broken_hcl, read_hcl, read_template};
pub use registry::registry_of;
pub use requirements::Requirements;
pub use syntax::{Node, NodeKind, SyntaxError, parse, parse_native, syntax_error};
pub use value::{Accessor, Entry, Value};

/// The dependency lock file's name.
pub const LOCK_FILE: &str = ".terraform.lock.hcl";
