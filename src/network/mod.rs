//! A cell's virtual network: names, mocks, faults, and what was granted.

mod log;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
pub use log::{Exchange, Handshake, Lookup, NetworkLog};
use simple_dns::{Packet, PacketFlag, RCODE};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{Link, LinkEvent};

/// The network of one cell. Dropping it ends everything in it.
pub struct Network {
    log: Arc<Mutex<NetworkLog>>,
    _server: AbortOnDropHandle<()>,
}

impl Network {
    pub async fn start(mut link: Link) -> Result<Self> {
        let log = Arc::new(Mutex::new(NetworkLog::default()));
        let seen = log.clone();
        let server = tokio::spawn(async move {
            while let Some(event) = link.events.recv().await {
                let LinkEvent::Query { client, packet } = event else { continue };
                let Ok(query) = Packet::parse(&packet) else { continue };
                let mut reply = Packet::new_reply(query.id());
                for question in &query.questions {
                    let lookup = Lookup { name: question.qname.to_string(), found: false };
                    seen.lock().unwrap_or_else(PoisonError::into_inner).lookups.push(lookup);
                }
                reply.questions = query.questions;
                reply.set_flags(PacketFlag::RECURSION_AVAILABLE | PacketFlag::AUTHORITATIVE_ANSWER);
                *reply.rcode_mut() = RCODE::NameError;
                link.handle.answer(client, reply.build_bytes_vec().unwrap_or_default()).await;
            }
        });
        Ok(Self { log, _server: AbortOnDropHandle::new(server) })
    }

    /// What happened since the last call.
    pub fn take_log(&self) -> NetworkLog {
        std::mem::take(&mut self.log.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
