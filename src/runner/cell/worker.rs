//! A worker that is laid out for one cell: its programs, its variables, its files and its network.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::axis::Version;
use crate::cloud::CellClouds;
use crate::engine::WorkerLease;
use crate::engine::protocol::{Run, SCRATCH, STAGE, Tool};
use crate::image::DEFAULT_PATH;
use crate::matrix::PlannedStep;
use crate::message::{Finding, FindingKind};
use crate::network::Network;
use crate::runner::services::Services;
use crate::runner::shortcuts::{self, WarmProviders};
use crate::runner::{
    ExternalAccess, Interrupted, Prepared, Provisioner, RunOverrides, SessionContext, StepPlanner,
};
use crate::scenario::{CommandLine, EnvName, Watch};
use crate::terraform::{Core, Invocation, Layout};
use crate::text::regex;

/// The id of every cell that reaches no real host, and what a real id becomes in results.
pub const PLAIN_ID: &str = "tfrepro00000000";
/// The variables that hold a cell's id.
pub const ID_VARIABLES: [&str; 2] = ["TFREPRO_ID", "TF_VAR_tfrepro_id"];
/// What `--fast` sets. Measured on a provider sweep, plugin TLS is most of the gain.
const FAST: [(&str, &str); 3] = [
    ("TF_DISABLE_PLUGIN_TLS", "1"),
    ("GOGC", "400"),
    ("GOMAXPROCS", "1"),
];
const MAX_DEBUG_LOG: u64 = 128 << 20;
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);
/// A JSON document is many times the size of what a step prints, so it gets this many times the limit.
const DOCUMENT_ALLOWANCE: u64 = 8;

/// Is told what a program prints, as it prints it.
pub type StdoutObserver = Arc<dyn Fn(&[u8])>;

/// How one run of a cell differs from another.
pub struct WorkerSettings {
    pub overrides: RunOverrides,
    /// The value of [`ID_VARIABLES`].
    pub id: String,
    /// Cancel it, and the running step is stopped.
    pub interrupt: CancellationToken,
    pub stdout_observer: Option<StdoutObserver>,
}

impl WorkerSettings {
    pub fn new(context: &SessionContext, overrides: &RunOverrides) -> Self {
        Self {
            overrides: overrides.clone(),
            id: PLAIN_ID.to_owned(),
            interrupt: context.interrupt.clone(),
            stdout_observer: None,
        }
    }
}

/// A worker with a cell's network and services, laid out for one step at a time.
pub struct CellWorker<'a> {
    pub context: &'a SessionContext,
    pub prepared: &'a Prepared,
    pub settings: WorkerSettings,
    pub lease: Arc<WorkerLease>,
    pub network: Network,
    pub(super) clouds: Arc<CellClouds>,
    pub services: Services,
    /// The providers that keep running, if the cell takes shortcuts.
    pub warm: Option<WarmProviders>,
    pub planner: StepPlanner,
    /// Every command that was run, with what it printed.
    pub log: String,
    /// What was noticed while programs ran.
    pub findings: Vec<Finding>,
    /// When the cell first had a processor, moved later by each wait for one.
    pub(super) began: Option<Instant>,
    granted_variables: Vec<(EnvName, String)>,
    /// The variables that sign the cell in to its clouds.
    cloud_variables: Vec<(String, String)>,
    step_index: usize,
    core: Option<Core>,
    env: BTreeMap<String, String>,
}

impl<'a> CellWorker<'a> {
    /// Waits for a worker, and starts the cell's network and services.
    pub async fn open(
        provisioner: &'a Provisioner,
        prepared: &'a Prepared,
        settings: WorkerSettings,
    ) -> Result<Self> {
        let (context, scenario) = (&*provisioner.context, prepared.cell.scenario());
        let access = ExternalAccess::of(&prepared.cell, context);
        let granted_variables = access.variables()?;
        let mut host_table = access.host_table();
        let emulators = provisioner.emulators().await?.clone();
        let clouds = Arc::new(CellClouds::new(
            emulators,
            access.clouds(),
            &host_table.hosts,
        ));
        if !clouds.is_empty() {
            host_table.clouds = Some(clouds.clone());
        }
        let mut services = Services::default();
        let takes_shortcuts =
            settings.overrides.shortcuts && shortcuts::apply_to(prepared, context);
        let mut running = Vec::new();
        let parked = || {
            if !takes_shortcuts {
                return None;
            }
            let (worker, providers) = provisioner.parked.take(prepared)?;
            running = providers;
            Some(worker)
        };
        let start = async {
            let (images, blobs) = (
                provisioner.service_images(prepared).await?,
                prepared.blobs(),
            );
            let alone =
                settings.overrides.alone || scenario.watches(Watch::Time) || access.is_live();
            let lease = Arc::new(
                provisioner
                    .pool()
                    .await?
                    .lease(&prepared.image, &blobs, alone, parked)
                    .await?,
            );
            let recorder = settings.overrides.recorder.clone();
            let reads = settings.overrides.shared_reads.clone();
            let network = Network::start(lease.link().await?, host_table, recorder, reads).await?;
            for (service, image) in scenario.services.iter().zip(&images) {
                Box::pin(services.start(provisioner, (&lease, &network), service, image)).await?;
            }
            anyhow::Ok((lease, network))
        };
        let (lease, network) = settings
            .interrupt
            .run_until_cancelled(start)
            .await
            .ok_or(Interrupted)??;
        let cloud_variables = super::cloud::sign_in(&lease, &clouds, prepared).await?;
        Ok(Self {
            context,
            prepared,
            settings,
            lease,
            network,
            clouds,
            cloud_variables,
            services,
            warm: takes_shortcuts.then(|| WarmProviders::new(prepared, running)),
            planner: StepPlanner::default(),
            log: String::new(),
            findings: Vec::new(),
            began: None,
            granted_variables,
            step_index: 0,
            core: None,
            env: BTreeMap::new(),
        })
    }

    /// The position of the step that the worker is laid out for.
    pub fn step_index(&self) -> usize {
        self.step_index
    }

    pub fn step(&self) -> &'a PlannedStep {
        &self.prepared.steps[self.step_index]
    }

    pub fn core(&self) -> Result<&Core> {
        self.core.as_ref().context("no step was entered")
    }

    /// Lays the worker out for the step at `index`: its programs, its variables and its files.
    pub async fn enter(&mut self, index: usize) -> Result<()> {
        self.step_index = index;
        let step = self.step();
        self.network.enter(&step.id);
        if self.planner.enter(step) {
            self.stage(step.core.1.version()).await?;
            // A build from source has to be asked for its version, which decides the flags that it takes.
            if step.core.1.release().is_none()
                && let Some(version) = self.ask_version().await?
            {
                self.stage(version).await?;
            }
        }
        let core = self.core()?.clone();
        let (changes, notes) = self
            .planner
            .files(step, &core, self.prepared.cell.scenario().pins);
        self.findings.extend(
            notes
                .into_iter()
                .map(|note| Finding::new(FindingKind::PinOverridden, note)),
        );
        self.lease.write(&changes).await?;
        Box::pin(shortcuts::attach(self)).await;
        Ok(())
    }

    /// Puts the current step's programs in place, and works out the variables that lead to them.
    async fn stage(&mut self, version: Version) -> Result<()> {
        let core = Core {
            product: self.step().core.0,
            version,
        };
        let mut layout = self.prepared.layout(self.step_index, &core);
        self.network.trust(&mut layout.entries, &mut layout.env)?;
        if self.network.serves() {
            layout
                .env
                .extend(ID_VARIABLES.map(|name| (name.to_owned(), self.settings.id.clone())));
        }
        self.lease.stage(layout.entries).await?;
        self.env = self
            .prepared
            .image
            .env
            .iter()
            .cloned()
            .chain(layout.env)
            .chain(self.cloud_variables.iter().cloned())
            .collect();
        let path = self
            .env
            .entry("PATH".to_owned())
            .or_insert_with(|| DEFAULT_PATH.to_owned());
        path.insert_str(0, &format!("{STAGE}/{}:", Layout::BIN));
        if self.context.options.fast || self.warm.is_some() {
            self.env
                .extend(FAST.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        if self.context.options.debug {
            self.env.insert("TF_LOG".into(), "trace".into());
            self.env
                .insert("TF_LOG_PATH".into(), format!("{SCRATCH}/debug.log"));
        }
        self.core = Some(core);
        Ok(())
    }

    async fn ask_version(&self) -> Result<Option<Version>> {
        let process = self
            .lease
            .spawn(self.core_command(["version".to_owned()]))
            .await?;
        let Ok(Ok(finished)) = tokio::time::timeout(VERSION_TIMEOUT, process.finish()).await else {
            return Ok(None);
        };
        let printed = String::from_utf8_lossy(&finished.stdout);
        Ok(regex!(r" v([0-9]\S+)")
            .captures(&printed)
            .and_then(|found| found[1].parse().ok()))
    }

    /// `line` with the flags that the harness adds for the current step's core.
    pub fn invocation(&self, line: &CommandLine) -> Result<Invocation> {
        Ok(self.planner.invocation(self.core()?, line))
    }

    /// `argv`, with the current step's variables.
    pub fn command(&self, argv: Vec<String>) -> Run {
        let of_step = self
            .step()
            .env
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        let granted = self
            .granted_variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()));
        let env = self
            .env
            .clone()
            .into_iter()
            .chain(of_step)
            .chain(granted)
            .chain(self.warm.as_ref().and_then(|warm| warm.variable.clone()))
            .collect();
        Run {
            argv,
            env,
            max_output: self.context.project.settings.limits.output.as_u64(),
            ..Run::default()
        }
    }

    /// The current step's core with `arguments`.
    pub fn core_command(&self, arguments: impl IntoIterator<Item = String>) -> Run {
        let mut argv: Vec<String> = arguments.into_iter().collect();
        let folder = crate::runner::start_folder(self.prepared.cell.scenario(), &mut argv);
        argv.insert(0, self.prepared.core_path(self.step_index));
        Run {
            folder: folder.unwrap_or_default().to_owned(),
            ..self.command(argv)
        }
    }

    /// As [`Self::core_command`], for a command of the harness that may print a whole plan or state.
    pub fn document_command(&self, arguments: impl IntoIterator<Item = String>) -> Run {
        let run = self.core_command(arguments);
        Run {
            max_output: run.max_output * DOCUMENT_ALLOWANCE,
            ..run
        }
    }

    pub fn observe_stdout(&self, stdout: &[u8]) {
        if let Some(observer) = &self.settings.stdout_observer {
            observer(stdout);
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

    /// What `--debug` had the core log. It is empty without that flag.
    pub(super) async fn debug_log(&self) -> Result<String> {
        if !self.context.options.debug {
            return Ok(String::new());
        }
        let log = self
            .read_file(&format!("{SCRATCH}/debug.log"), MAX_DEBUG_LOG)
            .await?;
        Ok(String::from_utf8_lossy(&log.unwrap_or_default()).into_owned())
    }
}
