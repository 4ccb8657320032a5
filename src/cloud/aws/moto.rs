//! moto, the emulator of AWS. The Python files beside this one run in its worker.

use anyhow::{Result, anyhow};
use async_trait::async_trait;

use crate::cloud::emulators::{Emulator, EmulatorError, Launcher};
use crate::image::{CondaBuild, ServerImage};
use crate::network::{self, Program, Request, Response, Server};
use crate::text::regex;

pub const MOTO: ServerImage = ServerImage {
    name: "moto",
    version: "5.1.22",
    upstream: "motoserver/moto:5.1.22",
    // The others are optional for moto, which imports them when a service first needs them.
    stand_in: CondaBuild::Python(&["moto=5.1.22", "docker-py", "graphql-core", "jsonpath-ng"]),
};
const PORT: u16 = 5000;
const SIGUSR1: i32 = 10;
/// The header by which the script says that moto could not answer.
const FAULT_HEADER: &str = "x-tfrepro-fault";

pub struct Moto(Server);

impl Moto {
    pub async fn start(launcher: &Launcher) -> Result<Self> {
        let script = concat!(
            include_str!("correct_moto.py"),
            include_str!("serve_moto.py")
        );
        let argv = ["python3", "-c", script, &PORT.to_string()].map(str::to_owned);
        let image = launcher.images.image(&MOTO).await?;
        let server = launcher.servers.launch(Program::new(image, argv.into()));
        server.wait_for_ready_line(0).await?;
        Ok(Self(server))
    }
}

#[async_trait]
impl Emulator for Moto {
    async fn send(&self, request: &Request) -> Result<Response, EmulatorError> {
        if is_mistaken_by_moto(request) {
            return Err(EmulatorError::Missing);
        }
        let exchange = self.0.with_connection(PORT, |stream| async {
            let mut outgoing = request.outgoing()?;
            let account = super::account_of(request).try_into()?;
            outgoing.headers_mut().insert("x-moto-account-id", account);
            network::send(stream, outgoing).await
        });
        let response = exchange.await.map_err(EmulatorError::Failed)?;
        let Some(fault) = response.headers().get(FAULT_HEADER) else {
            return Ok(response);
        };
        Err(match String::from_utf8_lossy(fault.as_bytes()).as_ref() {
            "missing" => EmulatorError::Missing,
            exception => EmulatorError::Failed(anyhow!("{exception}")),
        })
    }

    async fn empty(&self) -> Result<()> {
        let times = self.0.times_ready();
        self.0.signal(SIGUSR1).await;
        self.0.wait_for_ready_line(times).await
    }
}

/// Whether this is an S3 operation that moto lacks, and would take for another on the same bucket.
fn is_mistaken_by_moto(request: &Request) -> bool {
    let setting = regex!(
        "(?:^|&)(?:analytics|metrics|intelligent-tiering|metadata[A-Z][A-Za-z]*|session)(?:[=&]|$)"
    );
    let is_s3 = regex!(r"(?:^|\.)s3[.-]").is_match(&request.host);
    let query = request.head.uri.query().unwrap_or_default();
    regex!(r"(?:^|\.)s3express-").is_match(&request.host) || (is_s3 && setting.is_match(query))
}
