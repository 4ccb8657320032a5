//! `tfrepro doctor`.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use itertools::Itertools;
use serde::Serialize;

use super::{Context, Exit};
use crate::axis::{Component, Product, Profile};
use crate::format::StoredFormat;
use crate::report::Format;
use crate::runner::{RunOverrides, Session};
use crate::scenario::{Scenario, ScenarioFile, Status};
use crate::source::{ProgramRef, StandInSource, probe};
use crate::text::list;

const TRIAL: &str = "files: { main.tf: '' }\nmatrix: { image: ubuntu }\n";

/// Check that this machine can run cells, by running one
#[derive(Debug, clap::Args)]
pub struct Doctor {}

/// One line of the report.
#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
}

impl Check {
    fn new(name: &'static str, result: Result<String>) -> Self {
        Self {
            name,
            ok: result.is_ok(),
            detail: result.unwrap_or_else(|error| format!("{error:#}")),
        }
    }
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let session = context.session()?;
        let project = session
            .project
            .file
            .as_ref()
            .map(|file| file.display().to_string());
        let mut checks = vec![
            Check::new(
                "project",
                Ok(project
                    .unwrap_or_else(|| "no matrix.yaml, so the built-in defaults".to_owned())),
            ),
            Check::new("profile", profile(session)),
            Check::new(
                "store",
                session
                    .store
                    .scratch()
                    .map(|_| session.store.root().display().to_string()),
            ),
            Check::new(
                "engine",
                session
                    .provisioner
                    .pool()
                    .await
                    .map(|pool| pool.engine().describe()),
            ),
            Check::new("source", source(session).await),
        ];
        if checks.iter().all(|check| check.ok) {
            checks.push(Check::new("cell", trial(session).await));
        }
        // These come after the trial, so that a host which it does not need cannot prevent it.
        if !session.options.offline {
            checks.extend(hosts(session).await?);
        }
        let line = |check: &Check| {
            format!(
                "{:7}{:9}{}",
                if check.ok { "ok" } else { "FAILED" },
                check.name,
                check.detail
            )
        };
        context.print(&match context.format {
            Format::Json => {
                serde_json::json!({ "format": StoredFormat::Doctor.version(), "profile": session.profile, "checks": checks })
                    .to_string()
            }
            _ => checks.iter().map(line).join("\n"),
        })?;
        Ok(if checks.iter().all(|check| check.ok) {
            Exit::Matched
        } else {
            Exit::CouldNotRun
        })
    }
}

fn profile(session: &Session) -> Result<String> {
    let missing = StandInSource::missing_programs();
    ensure!(
        session.profile != Profile::StandIn || missing.is_empty(),
        "stand-in needs {} on PATH",
        list(missing, "and")
    );
    Ok(session.profile.to_string())
}

/// One check for each host that the profile downloads from.
async fn hosts(session: &Session) -> Result<Vec<Check>> {
    let hosts = [session.catalog.hosts()?, session.images.registries()?].concat();
    let distinct = hosts.iter().unique_by(|host| host.url.origin());
    let results = join_all(distinct.map(probe)).await;
    Ok(results
        .into_iter()
        .map(|result| Check::new("host", result))
        .collect())
}

async fn source(session: &Session) -> Result<String> {
    let wanted = ProgramRef {
        component: &Component::Core(Product::Terraform),
        core: Product::Terraform,
    };
    Ok(format!(
        "{} versions of terraform",
        session.catalog.releases(wanted).await?.len()
    ))
}

async fn trial(session: &Session) -> Result<String> {
    let scenario = Arc::new(Scenario::parse(TRIAL, "the trial")?);
    let file = Arc::new(ScenarioFile {
        name: "doctor".parse().map_err(anyhow::Error::msg)?,
        path: "doctor".into(),
        scenario,
    });
    let cell = session
        .resolver
        .matrix(&file)
        .await?
        .cells()?
        .swap_remove(0);
    let attempt = session
        .runner
        .attempt(&cell, &RunOverrides::default())
        .await?;
    if attempt.status() != Status::Ok {
        let diagnostics = attempt
            .steps
            .iter()
            .flat_map(|step| &step.diagnostics)
            .map(ToString::to_string);
        bail!(
            "{}: {}",
            cell.axes,
            attempt
                .unavailable
                .into_iter()
                .chain(diagnostics)
                .chain(attempt.findings.into_iter().map(|finding| finding.text))
                .join("; ")
        );
    }
    Ok(format!("init and plan ran at {}", cell.axes))
}
