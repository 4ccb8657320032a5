//! One cell in its worker: its files, its variables and its network.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio_util::task::AbortOnDropHandle;

use super::account::{ID_VARIABLES, LiveResources};
use super::reach::Reach;
use super::{Attempt, Interrupted, Prepared, RunOverrides, Session, StepPlanner};
use crate::axis::{StepId, Version};
use crate::engine::protocol::{Run, SCRATCH, STAGE, Tool};
use crate::engine::{CheckDepth, WorkerLease};
use crate::image::OWN_CORE;
use crate::matrix::PlannedStep;
use crate::network::Network;
use crate::outcome::StepResult;
use crate::scenario::{Status, Watch};
use crate::secrets::Redactor;
use crate::terraform::{Core, Layout};
use crate::text::regex;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// What `--fast` sets. Measured on a provider sweep, plugin TLS is most of the gain.
const FAST: [(&str, &str); 3] = [
    ("TF_DISABLE_PLUGIN_TLS", "1"),
    ("GOGC", "400"),
    ("GOMAXPROCS", "1"),
];
const MAX_DEBUG_LOG: u64 = 128 << 20;

pub struct CellRun<'a> {
    pub(super) session: &'a Session,
    pub(super) prepared: &'a Prepared,
    pub(super) overrides: RunOverrides,
    pub(super) reach: Reach,
    pub(super) lease: Arc<WorkerLease>,
    pub(super) network: Network,
    pub(super) redactor: Redactor,
    /// When it first had a processor.
    pub(super) began: Option<Instant>,

    /// The step that the worker is laid out for.
    pub(super) current: usize,
    pub(super) core: Option<Core>,
    env: BTreeMap<String, String>,
    pub(super) planner: StepPlanner,

    pub(super) log: String,
    pub(super) findings: Vec<String>,
    /// What programs lacked in order to start.
    pub(super) loader_findings: Vec<String>,
    /// A step in which a program failed to start, and was deleted before it could be examined.
    pub(super) vanished: Option<StepId>,
}

impl<'a> CellRun<'a> {
    /// Waits for a worker.
    pub async fn open(
        session: &'a Session,
        prepared: &'a Prepared,
        overrides: RunOverrides,
    ) -> Result<Self> {
        let scenario = prepared.cell.scenario();
        let grants = session.grants(&prepared.cell);
        // A clean-up destroys only what its cell was allowed to create.
        if overrides.cleans.is_none() {
            session.check_grants(&prepared.cell)?;
        }
        let host_table = Session::host_table(&prepared.cell, &grants);
        let mut reach = Reach {
            passed_env: grants.passed_env()?,
            ..Reach::default()
        };
        let redactor = Redactor::new(scenario, &reach.passed_env)?;
        let start = async {
            let (images, blobs) = (session.service_images(prepared).await?, prepared.blobs());
            let alone = scenario.watches(Watch::Time) || host_table.reaches_out();
            let lease = Arc::new(
                session
                    .pool()
                    .await?
                    .lease(&prepared.image, &blobs, alone)
                    .await?,
            );
            if host_table.reaches_out() {
                let account = overrides
                    .cleans
                    .clone()
                    .map_or_else(|| LiveResources::open(session, prepared, &grants), Ok)?;
                reach.follower = Some(AbortOnDropHandle::new(tokio::spawn(
                    account.clone().follow(lease.clone()),
                )));
                overrides
                    .recorder
                    .iter()
                    .for_each(|recorder| recorder.set_id(&account.id));
                reach.account = Some(account);
                reach.unsettled = Some(session.unsettled.token());
            }
            let network =
                Network::start(lease.link().await?, host_table, overrides.recorder.clone()).await?;
            for (service, image) in scenario.services.iter().zip(&images) {
                Box::pin(reach.services.start(session, &lease, service, image)).await?;
            }
            anyhow::Ok((lease, network))
        };
        let (lease, network) = session
            .interrupt_of(&overrides)
            .run_until_cancelled(start)
            .await
            .ok_or(Interrupted)??;
        Ok(Self {
            redactor,
            network,
            reach,
            session,
            prepared,
            overrides,
            lease,
            began: None,
            current: 0,
            core: None,
            env: BTreeMap::new(),
            planner: StepPlanner::default(),
            log: String::new(),
            findings: Vec::new(),
            loader_findings: Vec::new(),
            vanished: None,
        })
    }

    pub(super) fn step(&self) -> &'a PlannedStep {
        &self.prepared.steps[self.current]
    }

    /// Lays the worker out for the step at `index`: its programs, its variables and its files.
    pub async fn enter(&mut self, index: usize) -> Result<()> {
        if let Some(account) = self.account() {
            account.enter(index, &self.lease).await;
        }
        self.current = index;
        let step = self.step();
        self.network.enter(&step.id);
        if self.planner.enter(step) {
            self.stage(
                step.core
                    .1
                    .release()
                    .cloned()
                    .unwrap_or(Version::UNRELEASED),
            )
            .await?;
            // A build from source has to be asked which flags it takes.
            if step.core.1.release().is_none()
                && let Some(version) = self.ask_version().await?
            {
                self.stage(version).await?;
            }
        }
        self.write_files().await
    }

    /// The real account that the scenario's own steps act on.
    pub(super) fn account(&self) -> Option<Arc<LiveResources>> {
        self.reach
            .account
            .clone()
            .filter(|_| self.overrides.cleans.is_none())
    }

    async fn stage(&mut self, version: Version) -> Result<()> {
        let core = Core {
            product: self.step().core.0,
            version,
        };
        let (executable, providers) = &self.prepared.programs[self.current];
        let executable = executable.as_ref().map(|core| &core.program.package.main);
        let mut layout = Layout::new(&core, executable, providers, self.prepared.image.platform);
        self.network.trust(&mut layout.entries, &mut layout.env)?;
        if self.network.serves() {
            layout
                .env
                .extend(ID_VARIABLES.map(|name| (name.to_owned(), self.reach.id().to_owned())));
        }
        self.lease.stage(layout.entries).await?;
        self.env = self
            .prepared
            .image
            .env
            .iter()
            .cloned()
            .chain(layout.env)
            .collect();
        let path = self
            .env
            .entry("PATH".to_owned())
            .or_insert_with(|| DEFAULT_PATH.to_owned());
        path.insert_str(0, &format!("{STAGE}/{}:", Layout::BIN));
        let options = &self.session.options;
        self.env.extend(
            FAST.iter()
                .filter(|_| options.fast)
                .map(|(name, value)| ((*name).into(), (*value).into())),
        );
        if options.debug {
            self.env.extend([
                ("TF_LOG".into(), "trace".into()),
                ("TF_LOG_PATH".into(), format!("{SCRATCH}/debug.log")),
            ]);
        }
        self.core = Some(core);
        Ok(())
    }

    async fn ask_version(&self) -> Result<Option<Version>> {
        let process = self
            .lease
            .spawn(self.command(self.core_argv(["version".to_owned()])))
            .await?;
        let Ok(Ok(said)) =
            tokio::time::timeout(std::time::Duration::from_secs(30), process.finish()).await
        else {
            return Ok(None);
        };
        let said = String::from_utf8_lossy(&said.stdout);
        Ok(regex!(r" v([0-9]\S+)")
            .captures(&said)
            .and_then(|found| found[1].parse().ok()))
    }

    async fn write_files(&mut self) -> Result<()> {
        let (step, core) = (
            self.step(),
            self.core.as_ref().context("no step was entered")?,
        );
        let (changes, notes) = self
            .planner
            .files(step, core, self.prepared.cell.scenario().pins);
        self.findings.extend(notes);
        self.lease.write(&changes).await
    }

    /// The current step's core with `arguments`.
    pub fn core_argv(&self, arguments: impl IntoIterator<Item = String>) -> Vec<String> {
        let program = match self.prepared.programs[self.current].0 {
            Some(_) => format!(
                "{STAGE}/{}/{}",
                Layout::BIN,
                self.step().core.0.executable()
            ),
            None => OWN_CORE.to_owned(),
        };
        [program].into_iter().chain(arguments).collect()
    }

    /// `argv`, with the current step's variables.
    pub fn command(&self, argv: Vec<String>) -> Run {
        let own = self
            .step()
            .env
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        let passed = self
            .reach
            .passed_env
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()));
        let env = self
            .env
            .clone()
            .into_iter()
            .chain(own)
            .chain(passed)
            .collect();
        Run {
            argv,
            env,
            max_output: self.session.project.settings.limits.output.as_u64(),
            ..Run::default()
        }
    }

    /// Hears what a step prints, as it prints it.
    pub(super) fn observe_stdout(&self, stdout: &[u8]) {
        if self
            .reach
            .account
            .as_ref()
            .is_some_and(|account| account.observe_stdout(stdout))
        {
            self.account()
                .iter()
                .for_each(|account| account.mark_step_as_working());
        }
    }

    /// The start of a file in the worker, if there is such a file.
    pub async fn read_file(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let read = self
            .lease
            .tool(Tool::Read {
                path: path.to_owned(),
                limit,
            })
            .await;
        let read = read.with_context(|| format!("cannot read {path} in the worker"))?;
        Ok((read.exit.code == 0).then_some(read.stdout))
    }

    /// Destroys what the cell created, gives the worker back, and sums up the run.
    pub async fn close(mut self, steps: Vec<StepResult>) -> Result<Attempt> {
        self.findings
            .extend(self.network.missed_connections(&self.log));
        let unrecorded = self.network.unrecorded();
        // A worker that held credentials or shared its namespaces serves no other cell.
        let reusable = self.reach.account.is_none() && self.reach.services.is_empty();
        let lost = Box::pin(self.wind_up()).await;
        self.lease.finish();
        let mut debug = Ok(None);
        if self.session.options.debug {
            debug = self
                .read_file(&format!("{SCRATCH}/debug.log"), MAX_DEBUG_LOG)
                .await;
        }
        drop(self.network);
        // A worker that is being killed can report its steps' deaths before its own. Only one that
        // still answers vouches for them.
        let failed = steps.iter().any(|step| step.status != Status::Ok);
        let alive = self
            .lease
            .verify(if failed {
                CheckDepth::Thorough
            } else {
                CheckDepth::Quick
            })
            .await;
        if let Some(lease) = Arc::into_inner(self.lease).filter(|_| reusable && alive.is_ok()) {
            lease.release().await;
        }
        if let Some(account) = self
            .reach
            .account
            .as_ref()
            .filter(|_| self.overrides.cleans.is_none())
        {
            self.findings
                .extend(Box::pin(self.session.clean_up_elsewhere(account)).await);
            if let Some(notice) = account.notice() {
                self.session.add_leftover(notice.clone());
                self.findings.push(notice);
            }
        }
        let debug = alive.and(debug)?.unwrap_or_default();
        let (log, debug) = (
            self.redactor.text(&self.log),
            String::from_utf8_lossy(&debug),
        );
        let log = self
            .session
            .logs
            .write(&self.prepared.cell, &log, &self.redactor.text(&debug));
        self.findings.append(&mut self.loader_findings);
        let findings = self
            .findings
            .iter()
            .map(|finding| self.redactor.text(finding).into_owned());
        let findings = findings
            .collect::<Vec<_>>()
            .into_iter()
            .chain(self.redactor.finding())
            .collect();
        let unavailable = unrecorded.map(|request| {
            let request = self.redactor.text(&request);
            format!(
                "the recording has no reply to {request}; `tfrepro record` at these versions would add it"
            )
        });
        let unavailable =
            unavailable.or(lost.map(|reason| self.redactor.text(&reason).into_owned()));
        Attempt {
            unavailable,
            steps,
            findings,
            digests: self.prepared.digests(),
            log,
        }
        .without_id(self.reach.id())
    }
}
