//! Runs the failing side of a boundary with a difference undone.

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;

use super::godebug::{self, Difference};
use super::{Cause, Side};
use crate::axis::{Axis, Value};
use crate::engine::protocol::WORKING_FOLDER;
use crate::matrix::Cell;
use crate::outcome::Outcome;
use crate::runner::{RunOverrides, Scheduler};
use crate::scenario::{Env, EnvName, File, Scenario, Status};
use crate::text::shorten;

const CA_FILE: &str = ".tfrepro-ca-store.pem";

/// One side of a boundary, to be given the other's outcome.
struct Trial<'a> {
    scheduler: &'a Scheduler<'a>,
    own: &'a Side,
    other: &'a Side,
}

pub async fn run(scheduler: &Scheduler<'_>, before: &Side, after: &Side) -> Result<Vec<Cause>> {
    // A flaky side would now and then agree with the other by chance.
    if [before, after]
        .iter()
        .any(|side| side.outcome.status == Status::Flaky || !scheduler.may_rerun(&side.cell))
    {
        return Ok(Vec::new());
    }
    let older_fails = after.outcome.is_fine() && !before.outcome.is_fine();
    let trials = [
        Trial {
            scheduler,
            own: before,
            other: after,
        },
        Trial {
            scheduler,
            own: after,
            other: before,
        },
    ];
    let mut causes = Vec::new();
    for trial in trials.iter().filter(|trial| !trial.own.outcome.is_fine()) {
        causes.extend(trial.loader().await?);
        causes.extend(trial.ca_store().await?);
    }
    let (Some(old), Some(new)) = (&before.build, &after.build) else {
        return Ok(causes);
    };
    let (Some(old_go), Some(new_go)) = (&old.go, &new.go) else {
        return Ok(causes);
    };
    let mut untried = godebug::differences(old_go, new_go);
    // The failing side is tried if its toolchain knows the setting. Else the other has to be broken.
    for side in if older_fails { [0, 1] } else { [1, 0] } {
        let settings = untried
            .extract_if(.., |setting| setting.settable[side])
            .collect_vec();
        if causes.iter().all(|cause| !cause.confirmed)
            && let Some(setting) = trials[side].godebug(&settings, 1 - side).await?
        {
            let change = old
                .toolchain_change(new)
                .unwrap_or_else(|| "its GODEBUG defaults changed".to_owned());
            causes.push(Cause {
                text: format!(
                    "{change}; {}",
                    trials[side].success(&format!("GODEBUG={setting}"))
                ),
                confirmed: true,
            });
        }
    }
    Ok(causes)
}

impl Trial<'_> {
    async fn outcome(&self, cell: &Cell) -> Result<Outcome> {
        Ok(self.scheduler.observations.outcome_of(
            &self
                .scheduler
                .session
                .runner
                .attempt(cell, &RunOverrides::default())
                .await?,
        ))
    }

    fn success(&self, switch: &str) -> String {
        match (self.own.outcome.is_fine(), self.other.outcome.is_fine()) {
            (false, true) => format!("{} passes with {switch}.", self.own.revision),
            _ => format!(
                "{} has the outcome of {} with {switch}.",
                self.own.revision, self.other.revision
            ),
        }
    }

    /// Runs `cell`, and says what `switch` did to it, if anything.
    async fn switched(&self, cell: &Cell, suspicion: &str, switch: &str) -> Result<Option<Cause>> {
        let outcome = self.outcome(cell).await?;
        let confirmed = outcome.id == self.other.outcome.id;
        let effect = match outcome.status {
            _ if confirmed => self.success(switch),
            _ if outcome.id == self.own.outcome.id || outcome.status == Status::Unavailable => {
                return Ok(None);
            }
            Status::Ok => {
                format!(
                    "{} is ok with {switch}, which {} is not.",
                    self.own.revision, self.other.revision
                )
            }
            _ => format!(
                "with {switch}, {} gets as far as: {}",
                self.own.revision,
                shorten(&outcome.summary, 100)
            ),
        };
        Ok(Some(Cause {
            text: format!("{suspicion} {}", effect[..1].to_uppercase() + &effect[1..]),
            confirmed,
        }))
    }

    /// A program lacked its loader: try the same image with libc6-compat.
    async fn loader(&self) -> Result<Option<Cause>> {
        let Some(finding) = self
            .own
            .result
            .findings
            .iter()
            .find(|finding| finding.kind == crate::message::FindingKind::MissingLoader)
        else {
            return Ok(None);
        };
        let wanted = format!("{}-compat", self.own.cell.axes.image().iter().join(""));
        let Some((image, _)) = self
            .scheduler
            .session
            .images
            .names()
            .into_iter()
            .find(|(name, _)| name.as_str() == wanted)
        else {
            return Ok(None);
        };
        self.switched(
            &self.own.cell.at(&Axis::Image, Value::Name(image)),
            finding,
            "libc6-compat",
        )
        .await
    }

    /// A certificate was not trusted: try with the host's public roots.
    async fn ca_store(&self) -> Result<Option<Cause>> {
        if !self
            .own
            .outcome
            .lines()
            .contains("certificate signed by unknown authority")
        {
            return Ok(None);
        }
        let roots = rustls_native_certs::load_native_certs().certs;
        let bundle = pem::encode_many(
            &roots
                .iter()
                .map(|root| pem::Pem::new("CERTIFICATE", root.to_vec()))
                .collect_vec(),
        );
        let cell = self.own.cell.edited(|scenario| {
            scenario
                .files
                .0
                .extend(CA_FILE.parse().map(|path| (path, File::plain(&bundle))));
            set_everywhere(scenario, "SSL_CERT_FILE", |_| {
                format!("{WORKING_FOLDER}/{CA_FILE}")
            });
        });
        self.switched(
            &cell,
            "The image has no CA store that trusts the server.",
            "one",
        )
        .await
    }

    /// The one of `settings` that, at its value on the side `like`, gives the other outcome.
    async fn godebug(&self, settings: &[Difference], like: usize) -> Result<Option<String>> {
        let failure = self.own.outcome.lines() + &self.other.outcome.lines();
        let spelled = |setting: &Difference| format!("{}={}", setting.name, setting.values[like]);
        let (related, others): (Vec<_>, Vec<_>) = settings
            .iter()
            .partition(|setting| setting.concerns(&failure));
        if let Some(found) = self
            .first_that_works(related.iter().map(|setting| spelled(setting)))
            .await?
        {
            return Ok(Some(found));
        }
        // One run with all of them clears the lot, as it nearly always does.
        let all = settings.iter().map(spelled).join(",");
        if others.is_empty() || self.first_that_works([all.clone()]).await?.is_none() {
            return Ok(None);
        }
        Ok(self
            .first_that_works(others.into_iter().map(spelled))
            .await?
            .or(Some(all)))
    }

    /// Tries `values` of GODEBUG at once. A run that does not work may sit out a long timeout, so
    /// the first that works ends the others.
    async fn first_that_works(
        &self,
        values: impl IntoIterator<Item = String>,
    ) -> Result<Option<String>> {
        let attempt = async |value: String| {
            let add = |own: Option<&str>| own.into_iter().chain([value.as_str()]).join(",");
            let cell = self
                .own
                .cell
                .edited(|scenario| set_everywhere(scenario, "GODEBUG", add));
            anyhow::Ok((self.outcome(&cell).await?.id == self.other.outcome.id).then_some(value))
        };
        let mut attempts: FuturesUnordered<_> = values.into_iter().map(attempt).collect();
        while let Some(found) = attempts.next().await.transpose()? {
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

/// Sets a variable for every step, from the value that it had there.
fn set_everywhere(scenario: &mut Scenario, name: &str, value: impl Fn(Option<&str>) -> String) {
    let name: EnvName = name.parse().expect("a valid name");
    let set = |env: &mut Env| {
        env.extend(
            value(env.get(&name).map(|own| own.as_str()))
                .parse()
                .map(|text| (name.clone(), text)),
        )
    };
    set(&mut scenario.env);
    let variants = scenario.variants.values_mut().flat_map(|variant| {
        [&mut variant.env]
            .into_iter()
            .chain(variant.steps.iter_mut().map(|step| &mut step.env))
    });
    let overriding = variants.chain(scenario.steps.iter_mut().map(|step| &mut step.env));
    overriding
        .filter(|env| env.contains_key(&name))
        .for_each(set);
}
