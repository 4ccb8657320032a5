//! Exchanges with real hosts, kept in memory for `tfrepro record`. They still hold secrets.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::message::{Request, Response};
use crate::axis::StepId;
use crate::scenario::Gist;

/// Well over what a scenario file can hold, since replies may repeat.
const MAX_SIZE: ByteSize = ByteSize::mib(256);

/// One exchange.
#[derive(Debug)]
pub struct Taped {
    pub host: String,
    pub port: u16,
    pub step: StepId,
    pub request: Gist,
    /// As it was sent, to tell which credentials to look for elsewhere.
    pub request_headers: http::HeaderMap,
    pub response: Response,
}

/// Clones share one tape.
#[derive(Debug, Clone, Default)]
pub struct Tape(Arc<Mutex<Reel>>);

#[derive(Debug, Default)]
struct Reel {
    exchanges: Vec<Taped>,
    size: usize,
    paused: bool,
    id: String,
}

impl Tape {
    /// The id that the cell had for its names.
    pub fn id(&self) -> String {
        self.reel().id.clone()
    }

    pub fn set_id(&self, id: &str) {
        id.clone_into(&mut self.reel().id);
    }

    pub(super) fn pause(&self, paused: bool) {
        self.reel().paused = paused;
    }

    /// The exchanges, in the order of their replies.
    pub fn take(&self) -> Result<Vec<Taped>> {
        let reel = std::mem::take(&mut *self.reel());
        ensure!(
            reel.size as u64 <= MAX_SIZE.as_u64(),
            "the hosts replied with more than the limit of {MAX_SIZE}"
        );
        Ok(reel.exchanges)
    }

    pub(super) fn add(&self, step: StepId, request: &Request, gist: &Gist, response: &Response) {
        let mut reel = self.reel();
        if reel.paused {
            return;
        }
        let headers = request.head.headers.values().chain(response.headers().values());
        reel.size += gist.target.len() + gist.body.len() + response.body().len();
        reel.size += headers.map(|value| value.len() + 64).sum::<usize>();
        if reel.size as u64 <= MAX_SIZE.as_u64() {
            reel.exchanges.push(Taped {
                host: request.host.clone(),
                port: request.port,
                step,
                request: gist.clone(),
                request_headers: request.head.headers.clone(),
                response: response.clone(),
            });
        }
    }

    fn reel(&self) -> MutexGuard<'_, Reel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
