//! From a scenario to its cells: the project's defaults, its lock file, and the expansion.

mod cell;
mod expand;
mod grants;
mod lock;
mod module_axis;
mod project;
mod reported;
mod sources;

pub use cell::{Cell, PlannedStep};
pub use expand::{Matrix, Versions, default_core, expand, selections};
pub use grants::{Grants, HostGrant, ProjectGrants, WriteAccess};
pub use lock::{Lock, LockMode};
pub use project::{
    ImageSettings, Limits, Project, Settings, StandInProvider, StandInService, StandIns,
};
pub use sources::*;
