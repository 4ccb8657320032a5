//! The cell's resolver. No query leaves this process.

use std::net::{Ipv4Addr, SocketAddrV4};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use super::host_table::Destination;
use super::{Lookup, NetworkShared};
use crate::engine::LinkHandle;
use crate::scenario::{HostPattern, MAX_LISTENERS};
use crate::text::escape_control;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);

/// The reply to the DNS query in `packet` that says that its name does not exist.
pub fn no_such_name(packet: &[u8]) -> Vec<u8> {
    let Ok(query) = Packet::parse(packet) else {
        return Vec::new();
    };
    let mut reply = empty_reply(&query);
    *reply.rcode_mut() = RCODE::NameError;
    reply.build_bytes_vec().unwrap_or_default()
}

fn empty_reply<'a>(query: &Packet<'a>) -> Packet<'a> {
    let mut reply = Packet::new_reply(query.id());
    reply.questions.extend(query.questions.first().cloned());
    reply.set_flags(
        PacketFlag::RECURSION_DESIRED
            | PacketFlag::RECURSION_AVAILABLE
            | PacketFlag::AUTHORITATIVE_ANSWER,
    );
    reply
}

impl NetworkShared {
    /// Answers one DNS query, and first opens the ports of the address that it gives out.
    pub(super) async fn answer(&self, link: &LinkHandle, client: SocketAddrV4, packet: &[u8]) {
        let Ok(query) = Packet::parse(packet) else {
            return;
        };
        let Some(question) = query.questions.first() else {
            return;
        };
        let name = question.qname.to_string().to_ascii_lowercase();
        let (address, new_ports) = self.resolve(&name).unzip();
        let mut reply = empty_reply(&query);
        match address {
            Some(address) => {
                for port in new_ports.into_iter().flatten() {
                    link.listen(SocketAddrV4::new(address, port)).await;
                }
                let record = ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    60,
                    RData::A(address.into()),
                );
                if question.qtype == QTYPE::TYPE(TYPE::A) {
                    reply.answers.push(record);
                }
            }
            None => *reply.rcode_mut() = RCODE::NameError,
        }
        self.state().log.lookup(Lookup {
            name,
            found: address.is_some(),
        });
        link.answer(client, reply.build_bytes_vec().unwrap_or_default())
            .await;
    }

    /// The address of `name`, and the ports that have yet to be opened there.
    fn resolve(&self, name: &str) -> Option<(Ipv4Addr, Vec<u16>)> {
        // Accept only valid names: a DNS label can hold any byte, and the name is used in
        // requests to real hosts.
        let destination = match name.parse::<HostPattern>() {
            Ok(pattern) if !pattern.is_wildcard() => self.host_table.find(name),
            _ => Destination::Unknown,
        };
        match destination {
            Destination::Service => return Some((Ipv4Addr::LOCALHOST, Vec::new())),
            Destination::Mock(_, host) if host.faults.no_such_host => return None,
            Destination::Unknown => {
                // Looking up the worker's own name, or an address, is not a call to a host.
                if name != "tfrepro" && !name.ends_with(".arpa") {
                    self.note(format!(
                        "The cell called {}, which is not mocked under `hosts`.",
                        escape_control(name)
                    ));
                }
                return None;
            }
            Destination::Mock(..)
            | Destination::Real(_)
            | Destination::Cloud
            | Destination::Unrecorded => {}
        }
        let mut state = self.state();
        if let Some((address, _)) = state.names.iter().find(|(_, known)| *known == name) {
            return Some((*address, Vec::new()));
        }
        let ports = self.host_table.ports(name);
        if state.listeners + ports.len() > MAX_LISTENERS {
            state.log.note(format!(
                "The cell's hosts have {MAX_LISTENERS} ports open, which is the limit."
            ));
            return None;
        }
        state.listeners += ports.len();
        let mut addresses = (FIRST_ADDRESS.to_bits()..u32::MAX).map(Ipv4Addr::from_bits);
        let address = addresses.find(|address| !state.names.contains_key(address))?;
        state.names.insert(address, name.to_owned());
        Some((address, ports))
    }
}
