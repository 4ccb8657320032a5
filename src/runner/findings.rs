//! Looks around a worker after a failure, for what the error message leaves out.

use std::io::{Cursor, ErrorKind};

use anyhow::Result;
use itertools::Itertools;

use super::CellRun;
use crate::axis::Profile;
use crate::binary::Linkage;
use crate::engine::protocol::{Process, STAGE, Tool};
use crate::engine::wire::Wire;
use crate::outcome::{Limit, StepResult};
use crate::scenario::Action;
use crate::text::{collapse, regex, shorten};

/// Enough of an executable to name its loader.
const HEAD: u64 = 64 << 10;
const MAX_PROCESSES: usize = 20;

impl CellRun<'_> {
    pub(super) async fn diagnose(&mut self, result: &StepResult) -> Result<()> {
        if result.limit == Some(Limit::Time) && result.log.contains("goroutine ") {
            self.findings.push(format!(
                "The log of step {} ends with Go's stack dumps, taken before the kill.",
                result.id
            ));
        }
        let errors = collapse(&result.diagnostics.iter().join(" "));
        if result.limit.is_none() && errors.to_lowercase().contains("no space left on device") {
            let limit = self.session.project.settings.limits.disk;
            self.findings.push(format!(
                "Step {} found no space left; the disk limit is {limit}.",
                result.id
            ));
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
        if result.exit.is_none() && result.limit.is_none() && result.command != "shell" {
            paths.extend(self.core_argv([]));
        }
        for path in paths {
            self.examine(&path).await?;
        }
        let library = regex!(
            r"error while loading shared libraries: ([^\s:]+)|Error loading shared library ([^\s:]+)"
        );
        for name in library
            .captures_iter(&result.log)
            .filter_map(|found| found.get(1).or(found.get(2)))
        {
            self.loader_findings.push(format!(
                "A program needs the library {}, which this image lacks.",
                name.as_str()
            ));
        }
        if let Some(found) = regex!(r"(\S+): [Tt]ext file busy").captures(&errors) {
            self.name_holder(&found[1]).await?;
        }
        Ok(())
    }

    /// The kernel says "no such file" of a program that exists when its loader does not.
    async fn examine(&mut self, path: &str) -> Result<()> {
        let is_core = matches!(path, "terraform" | "tofu") || path.starts_with(STAGE);
        let file = match &self.step().step.action {
            _ if is_core => self.core_argv([]).concat(),
            Action::Core(line) if !path.starts_with('/') => format!("{}/{path}", line.folder()),
            _ => path.to_owned(),
        };
        let Some(head) = self.read_file(&file, HEAD).await? else {
            self.vanished = path.starts_with('/').then(|| self.step().id.clone());
            return Ok(());
        };
        let script = || {
            regex!(r"^#!\s*([^ \t\n]+)")
                .captures(&String::from_utf8_lossy(&head))
                .map(|found| ("interpreter", found[1].to_owned()))
        };
        let loader =
            Linkage::read(Cursor::new(&head)).and_then(|linkage| Some(("loader", linkage.loader?)));
        let Some((role, needed)) = loader.or_else(script) else {
            return Ok(());
        };
        if self.read_file(&needed, 0).await?.is_some() {
            return Ok(());
        }
        let provider = regex!(r"terraform-provider-([a-z0-9-]+)_v[^/]*$").captures(path);
        let what = match &provider {
            _ if is_core => "The core".to_owned(),
            Some(name) => format!("The provider {}", &name[1]),
            None if self.overrides.keep_files_in.is_some() => {
                "A helper that was unpacked, run and deleted".to_owned()
            }
            None => format!("The program {path}"),
        };
        let mut finding = format!(
            "{what} needs the {role} {}, which this image lacks.",
            needed.escape_debug()
        );
        if self.session.profile == Profile::StandIn && (is_core || provider.is_some()) {
            finding +=
                " This failure belongs to conda-forge's rebuild: the vendor's own build is static.";
        }
        self.loader_findings.push(finding);
        Ok(())
    }

    async fn name_holder(&mut self, path: &str) -> Result<()> {
        let tail = path.trim_start_matches(['.', '/']);
        let processes = self.processes().await?;
        for holder in processes
            .iter()
            .filter(|process| process.executable.ends_with(tail))
            .take(3)
        {
            let parent = processes
                .iter()
                .find(|process| process.pid == holder.parent);
            let origin = parent.map_or_else(
                || "that outlived its parent".to_owned(),
                |parent| format!("started by `{}`", brief(parent)),
            );
            self.findings.push(format!(
                "The busy file is being run by `{}`, a process {origin}.",
                brief(holder)
            ));
        }
        Ok(())
    }

    /// Records what is running, before a step that is out of time is stopped.
    pub(super) async fn note_hang(&mut self) -> Result<()> {
        let processes = self.processes().await?;
        let mut lines = Vec::new();
        let is_root =
            |process: &&Process| processes.iter().all(|other| other.pid != process.parent);
        let mut pending = processes
            .iter()
            .filter(is_root)
            .rev()
            .map(|process| (1, process))
            .collect_vec();
        while let Some((depth, process)) = pending.pop().filter(|_| lines.len() < MAX_PROCESSES) {
            lines.push(format!("{}{}", "  ".repeat(depth), brief(process)));
            pending.extend(
                processes
                    .iter()
                    .filter(|child| child.parent == process.pid)
                    .rev()
                    .map(|child| (depth + 1, child)),
            );
        }
        if !lines.is_empty() {
            self.findings.push(format!(
                "When step {} timed out, these were running:\n{}",
                self.step().id,
                lines.join("\n")
            ));
        }
        Ok(())
    }

    /// A worker at its limit of processes cannot start the one that lists them.
    async fn processes(&self) -> Result<Vec<Process>> {
        let listed = match self.lease.tool(Tool::Processes).await {
            Err(error)
                if error
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|error| error.kind() == ErrorKind::WouldBlock) =>
            {
                return Ok(Vec::new());
            }
            listed => listed?.stdout,
        };
        Ok(listed.get(4..).and_then(Wire::decode).unwrap_or_default())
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
