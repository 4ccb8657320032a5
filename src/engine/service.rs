//! Services: real servers that an engine runs beside a worker.

use anyhow::{Error, Result};
use async_trait::async_trait;

use super::Image;

/// Everything that an engine needs to start a service.
#[derive(Debug, Clone)]
pub struct ServiceSpec {
    /// The host name by which steps reach the service.
    pub name: String,
    pub image: Image,
    /// The arguments for the image's entry point. If it is empty, the image's own are used.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// A service that an engine has started. Its errors are worded to follow "the service NAME".
#[async_trait]
pub trait RunningService: Send + Sync {
    /// The start of what the service has printed.
    fn log(&self) -> String;

    /// Fails if the service has stopped or exceeded a limit.
    async fn check(&self) -> Result<()>;

    /// Waits until the service stops or exceeds a limit, and says which.
    async fn failure(&self) -> Error;

    /// Stops the service, and returns when it is gone. It may be called more than once.
    async fn remove(&self);
}
