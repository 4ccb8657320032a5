//! The agent's frames, and DNS queries and first bytes of connections that a stand-in agent sends
//! to a real cell network.

use std::sync::Arc;

use futures::FutureExt;
use tfrepro::engine::protocol::{Exit, Reply, Request, Run, Stream};
use tfrepro::engine::wire::Wire;
use tfrepro::engine::{Pipe, Worker};
use tfrepro::network::{HostTable, Network};
use tfrepro::scenario::Scenario;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::Target;

const HOSTS: &str = "files: {}\nhosts:\n  '*.test': { faults: { drop_client_hello_over: 1460 }, routes: [{ response: { body: ok } }] }\n";
const QUERY: &[u8] =
    b"\x12\x34\x01\0\0\x01\0\0\0\0\0\x01\x03api\x04test\0\0\x01\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0";

struct Agent(DuplexStream);

impl Agent {
    async fn send(&mut self, reply: Reply) {
        self.0.write_all(&reply.frame()).await.unwrap();
    }

    /// What the host asks for before the request that is `last`.
    async fn until(&mut self, last: impl Fn(&Request) -> bool) -> Vec<Request> {
        let mut earlier = Vec::new();
        loop {
            let mut body = vec![0; self.0.read_u32().await.unwrap() as usize];
            self.0.read_exact(&mut body).await.unwrap();
            match Request::decode(&body).unwrap() {
                request if last(&request) => return earlier,
                request => earlier.push(request),
            }
        }
    }

    /// Sends `packets`, then a sound query, whose answer shows that the resolver has survived.
    async fn resolve(&mut self, packets: Vec<Vec<u8>>) -> Vec<Request> {
        for (port, packet) in packets
            .into_iter()
            .map(|packet| (1, packet))
            .chain([(2, QUERY.to_vec())])
        {
            self.send(Reply::Query {
                client: format!("127.0.0.1:{port}").parse().unwrap(),
                packet,
            })
            .await;
        }
        self.until(
            |request| matches!(request, Request::Answer { client, .. } if client.port() == 2),
        )
        .await
    }
}

pub fn agent_frames() -> Target {
    let exit = Exit {
        code: 1,
        cpu_millis: 2,
        peak_memory: 3,
        exceeded: None,
    };
    let run = Run {
        argv: vec!["é".into()],
        env: vec![("a".into(), "b".into())],
        terminal: Some((1, 2)),
        ..Run::default()
    };
    let replies = [
        Reply::Exited { id: 1, exit },
        Reply::Output {
            id: 1,
            stream: Stream::Stderr,
            data: vec![1; 9],
        },
        Reply::Missing {
            digests: vec!["a".into(); 3],
        },
        Reply::Connected {
            connection: 1,
            to: "127.1.0.1:443".parse().unwrap(),
        },
    ];
    let seeds: Vec<_> = replies
        .iter()
        .map(Wire::frame)
        .chain([Request::Run { id: 1, run }.frame()])
        .map(|frame| frame[4..].to_vec())
        .collect();
    Target::new(seeds, |body| {
        let reply = Reply::decode(body)
            .inspect(|reply| assert_eq!(Reply::decode(&reply.frame()[4..]).as_ref(), Some(reply)));
        Request::decode(body).is_some() || reply.is_some()
    })
}

/// Runs `case` against a new network for each input, with every task on the caller's thread.
fn on_network(
    seeds: Vec<Vec<u8>>,
    case: impl AsyncFn(&mut Agent, Vec<u8>) -> bool + Send + Sync + 'static,
) -> Target {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let host_table = HostTable {
        hosts: Scenario::parse(HOSTS, "s").unwrap().hosts,
        ..HostTable::default()
    };
    Target::new(seeds, move |bytes| {
        runtime.block_on(async {
            let (ours, theirs) = tokio::io::duplex(1 << 20);
            let (mut agent, (from_agent, to_agent)) = (Agent(ours), tokio::io::split(theirs));
            agent
                .send(Reply::Ready {
                    nameservers: Vec::new(),
                    filter_error: None,
                })
                .await;
            let (from_agent, to_agent) = (Box::pin(from_agent), Box::pin(to_agent));
            let worker = Worker::greet(Pipe {
                container: None,
                from_agent,
                to_agent,
                remove: async {}.boxed(),
            })
            .await
            .unwrap();
            let _network =
                Network::start(worker.link().await.unwrap(), host_table.clone(), None, None)
                    .await
                    .unwrap();
            case(&mut agent, bytes.to_vec()).await
        })
    })
}

pub fn dns_queries() -> Target {
    let pointer_loop = b"\0\0\x01\0\0\x02\0\0\0\0\0\0\x01a\xc0\x0c\0\x1c\0\x01";
    on_network(
        vec![QUERY.to_vec(), pointer_loop.to_vec()],
        async |agent, packet| {
            agent
                .resolve(vec![packet])
                .await
                .iter()
                .any(|request| matches!(request, Request::Answer { .. }))
        },
    )
}

pub fn client_hellos() -> Target {
    #[expect(deprecated, reason = "as in the library")]
    let ciphers = Arc::new(rustls::crypto::ring::default_provider());
    let settings = rustls::ClientConfig::builder_with_provider(ciphers)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    let mut hello = Vec::new();
    rustls::ClientConnection::new(Arc::new(settings), "api.test".try_into().unwrap())
        .unwrap()
        .write_tls(&mut hello)
        .unwrap();
    let request =
        b"POST /a?b=c HTTP/1.1\r\nHost: api.test\r\nContent-Length: 8\r\n\r\nAction=X".to_vec();
    on_network(vec![hello, request], async |agent, data| {
        let listening = agent.resolve(Vec::new()).await.into_iter();
        let to = listening
            .filter_map(|request| {
                if let Request::Listen { address } = request {
                    Some(address)
                } else {
                    None
                }
            })
            .next_back()
            .unwrap();
        agent.send(Reply::Connected { connection: 1, to }).await;
        for data in [data, Vec::new()] {
            agent
                .send(Reply::Received {
                    connection: 1,
                    data,
                })
                .await;
        }
        let replies = agent
            .until(|request| matches!(request, Request::Close { .. }))
            .await;
        replies
            .iter()
            .any(|request| matches!(request, Request::Send { data, .. } if data[0] == 0x16))
    })
}
