//! Looks around a worker after a failure, for what the error message leaves out.

use std::io::{Cursor, ErrorKind};

use anyhow::Result;
use itertools::Itertools;

use super::CellWorker;
use crate::axis::Profile;
use crate::binary::Linkage;
use crate::engine::protocol::{Process, STAGE};
use crate::matrix::PlannedStep;
use crate::message::{Finding, FindingKind};
use crate::outcome::{Limit, StepResult};
use crate::scenario::Action;
use crate::terraform::CrashSite;
use crate::terraform::Subcommand;
use crate::text::{collapse, regex, shorten};

/// This many bytes of an executable are enough to name its loader.
const HEADER_BYTES: u64 = 64 << 10;
const MAX_PROCESSES: usize = 20;

/// What was found out about a failed step.
#[derive(Default)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// A program failed to start, and was deleted before it could be examined.
    pub program_was_deleted: bool,
}

impl Diagnosis {
    fn add(&mut self, kind: FindingKind, text: String) {
        self.findings.push(Finding::new(kind, text));
    }
}

pub async fn after_failure(worker: &CellWorker<'_>, result: &StepResult) -> Result<Diagnosis> {
    let (mut diagnosis, step) = (Diagnosis::default(), &result.id);
    if result.limit == Some(Limit::Time) && result.log.contains("goroutine ") {
        let text =
            format!("The log of step {step} ends with Go's stack dumps, taken before the kill.");
        diagnosis.add(FindingKind::Hang, text);
    }
    let errors = collapse(&result.diagnostics.iter().join(" "));
    if result.limit.is_none() && errors.to_lowercase().contains("no space left on device") {
        let limit = worker.context.project.settings.limits.disk;
        diagnosis.add(
            FindingKind::DiskFull,
            format!("Step {step} found no space left; the disk limit is {limit}."),
        );
    }
    let not_found = regex!(
        r"fork/exec (\S+): no such file or directory|sh: (?:line )?(?:[0-9]+: )?(\S+): (?:not found|No such file)"
    );
    let paths = not_found
        .captures_iter(&errors)
        .filter_map(|found| found.get(1).or(found.get(2)));
    let mut paths = paths
        .map(|path| path.as_str().to_owned())
        .unique()
        .take(4)
        .collect_vec();
    if result.exit.is_none() && result.limit.is_none() && result.command != Subcommand::Shell {
        paths.push(worker.prepared.core_path(worker.step_index()));
    }
    for path in paths {
        examine_program(worker, &path, &mut diagnosis).await?;
    }
    let library = regex!(
        r"error while loading shared libraries: ([^\s:]+)|Error loading shared library ([^\s:]+)"
    );
    for name in library
        .captures_iter(&result.log)
        .filter_map(|found| found.get(1).or(found.get(2)))
    {
        let text = format!(
            "A program needs the library {}, which this image lacks.",
            name.as_str()
        );
        diagnosis.add(FindingKind::MissingLibrary, text);
    }
    if let Some(found) = regex!(r"(\S+): [Tt]ext file busy").captures(&errors) {
        name_processes_running(worker, &found[1], &mut diagnosis).await?;
    }
    Ok(diagnosis)
}

/// The kernel says "no such file" of a program that exists, if its loader or interpreter does not.
async fn examine_program(
    worker: &CellWorker<'_>,
    path: &str,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let is_core = matches!(path, "terraform" | "tofu") || path.starts_with(STAGE);
    let file = match &worker.step().step.action {
        _ if is_core => worker.prepared.core_path(worker.step_index()),
        Action::Core(line) if !path.starts_with('/') => format!("{}/{path}", line.folder()),
        _ => path.to_owned(),
    };
    let Some(header) = worker.read_file(&file, HEADER_BYTES).await? else {
        diagnosis.program_was_deleted |= path.starts_with('/');
        return Ok(());
    };
    let loader = Linkage::read(Cursor::new(&header)).and_then(|linkage| linkage.loader);
    let (kind, role, needed) = if let Some(loader) = loader {
        (FindingKind::MissingLoader, "loader", loader)
    } else if let Some(found) =
        regex!(r"^#!\s*([^ \t\n]+)").captures(&String::from_utf8_lossy(&header))
    {
        (
            FindingKind::MissingInterpreter,
            "interpreter",
            found[1].to_owned(),
        )
    } else {
        return Ok(());
    };
    if worker.read_file(&needed, 0).await?.is_some() {
        return Ok(());
    }
    let provider = regex!(r"terraform-provider-([a-z0-9-]+)_v[^/]*$").captures(path);
    let program = match &provider {
        _ if is_core => "The core".to_owned(),
        Some(name) => format!("The provider {}", &name[1]),
        None if worker.settings.overrides.keep_files_in.is_some() => {
            "A helper that was unpacked, run and deleted".to_owned()
        }
        None => format!("The program {path}"),
    };
    let mut text = format!(
        "{program} needs the {role} {}, which this image lacks.",
        needed.escape_debug()
    );
    if worker.context.profile == Profile::StandIn && (is_core || provider.is_some()) {
        text += " This failure belongs to conda-forge's rebuild: the vendor's own build is static.";
    }
    diagnosis.add(kind, text);
    Ok(())
}

async fn name_processes_running(
    worker: &CellWorker<'_>,
    path: &str,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let tail = path.trim_start_matches(['.', '/']);
    let processes = processes(worker).await?;
    for holder in processes
        .iter()
        .filter(|process| process.executable.ends_with(tail))
        .take(3)
    {
        let origin = match processes
            .iter()
            .find(|process| process.pid == holder.parent)
        {
            Some(parent) => format!("started by `{}`", brief(parent)),
            None => "that outlived its parent".to_owned(),
        };
        let text = format!(
            "The busy file is being run by `{}`, a process {origin}.",
            brief(holder)
        );
        diagnosis.add(FindingKind::BusyFile, text);
    }
    Ok(())
}

/// The tree of processes, for a step that is out of time and about to be stopped.
pub async fn running_processes(worker: &CellWorker<'_>) -> Result<Option<Finding>> {
    let processes = processes(worker).await?;
    let is_root = |process: &&Process| processes.iter().all(|other| other.pid != process.parent);
    let mut pending = processes
        .iter()
        .filter(is_root)
        .rev()
        .map(|process| (1, process))
        .collect_vec();
    let mut lines = Vec::new();
    while lines.len() < MAX_PROCESSES
        && let Some((depth, process)) = pending.pop()
    {
        lines.push(format!("{}{}", "  ".repeat(depth), brief(process)));
        let children = processes.iter().filter(|child| child.parent == process.pid);
        pending.extend(children.rev().map(|child| (depth + 1, child)));
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let text = format!(
        "When step {} timed out, these were running:\n{}",
        worker.step().id,
        lines.join("\n")
    );
    Ok(Some(Finding::new(FindingKind::Hang, text)))
}

/// The processor time of the processes that are running, and of their children that have ended. A
/// step that is killed reports only part of that.
pub async fn cpu_millis_of_running(worker: &CellWorker<'_>) -> Result<u64> {
    const MILLIS_PER_TICK: u64 = 10;
    let mut ticks = 0;
    for process in processes(worker).await?.iter().take(MAX_PROCESSES) {
        let Ok(Some(stat)) = worker
            .read_file(&format!("/proc/{}/stat", process.pid), 4096)
            .await
        else {
            continue;
        };
        let stat = String::from_utf8_lossy(&stat);
        let after_name = stat.rsplit_once(") ").map_or("", |(_, fields)| fields);
        ticks += after_name
            .split(' ')
            .skip(11)
            .take(4)
            .filter_map(|field| field.parse::<u64>().ok())
            .sum::<u64>();
    }
    Ok(ticks * MILLIS_PER_TICK)
}

/// A worker at its limit of processes cannot start the one that lists them, and then has none to show.
async fn processes(worker: &CellWorker<'_>) -> Result<Vec<Process>> {
    let is_at_limit = |error: &anyhow::Error| {
        error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    match worker.lease.processes().await {
        Err(error) if is_at_limit(&error) => Ok(Vec::new()),
        listed => listed,
    }
}

/// A command line without its program's folder.
fn brief(process: &Process) -> String {
    let (program, arguments) = process
        .command
        .split_once(' ')
        .unwrap_or((&process.command, ""));
    shorten(
        &collapse(&format!(
            "{} {arguments}",
            program.rsplit('/').next().unwrap_or(program)
        )),
        120,
    )
}

/// Where a core or a provider of `step` panicked, going by its diagnostics or else its raw `log`.
pub fn crash_site(step: &PlannedStep, result: &StepResult, log: &str) -> Option<CrashSite> {
    let revision_of = |repository: &str| match repository.strip_prefix("terraform-provider-") {
        Some(name) => {
            let mut providers = step.providers.iter();
            providers.find_map(|(id, revision)| (*id.name == *name).then_some(revision))
        }
        None => (repository == step.core.0.to_string()).then_some(&step.core.1),
    };
    let details = result.diagnostics.iter().map(|found| found.detail.as_str());
    // A timeout ends in stack dumps too, but those are not of a panic.
    let log = result.crash.as_ref().map(|_| log);
    log.into_iter()
        .chain(details)
        .find_map(|text| CrashSite::find(text, revision_of))
}
