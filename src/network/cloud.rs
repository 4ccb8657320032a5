//! What the network asks of the clouds that a cell uses without an account.

use std::fmt::Debug;

use async_trait::async_trait;

use super::{Request, Response};
use crate::scenario::CanonicalRequest;

/// Answers the requests to a cell's clouds that none of the scenario's routes answers.
#[async_trait]
pub trait CloudApi: Debug + Send + Sync {
    /// Whether the host `name` belongs to one of the clouds.
    fn covers(&self, name: &str) -> bool;

    async fn answer(&self, request: &Request, canonical: &CanonicalRequest) -> CloudReply;
}

/// How a request to a cloud was handled.
pub enum CloudReply {
    /// tfrepro answered it itself, and always will, so it is not recorded.
    SignIn(Response),
    Emulated(Response),
    /// The scenario has a recording of this cloud, which takes the place of the emulator.
    Recorded,
    /// Nothing can answer it, for this reason. The cell's result is no evidence.
    Fault(String),
}
