//! `record`: one run against real hosts, as a scenario that needs none.

mod exchange;
mod extend;
mod ids;
mod minted;
mod verify;
mod web_tokens;

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use self::ids::Pseudonyms;
use crate::axis::Selections;
use crate::error::bad_input;
use crate::matrix::Cell;
use crate::network::{RecordedExchange, Recorder};
use crate::outcome::Outcome;
use crate::runner::{Attempt, PLAIN_ID, RunOverrides, Session};
use crate::scenario::{Cloud, Env, EnvName, Host, HostPattern, Hosts, Needs, Scenario, WEB_PORTS};
use crate::secrets::{Scrubber, is_harmless_variable};
use crate::text::count;

/// A granted value at least this long cannot be in the file by chance.
const DISTINCT: usize = 12;

/// What to change in a recording, besides what always is.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct RecordOptions {
    /// Replace this text too, such as a project's name, wherever it is
    #[cfg_attr(feature = "cli", arg(long, value_name = "REAL=MADE_UP"))]
    pub replace: Vec<Replacement>,
    /// Leave this id as it is
    #[cfg_attr(feature = "cli", arg(long, value_name = "ID"))]
    pub keep_id: Vec<String>,
    /// Leave the value of this variable or attribute as it is, even if it looks secret
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub keep: Vec<String>,
}

/// A real text, and the made-up one that replaces it.
#[derive(Debug, Clone)]
pub struct Replacement(String, String);

impl FromStr for Replacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((real, made_up)) if !made_up.contains(real) => {
                Ok(Self(real.into(), made_up.into()))
            }
            _ => {
                Err("write it as REAL=MADE_UP, where the second does not hold the first".to_owned())
            }
        }
    }
}

/// A scenario with its hosts' replies in it, and no secret.
pub struct Recording {
    pub scenario: Scenario,
    /// What the real run showed.
    pub outcome: Outcome,
    /// How many exchanges are new.
    pub added: usize,
    /// How its replay differs from the real run. Empty if it does not.
    pub differences: Vec<String>,
    pub notes: Vec<String>,
}

/// Runs `cell` against the granted hosts, and replays the result with no grant. With an `earlier`
/// recording of the same scenario, or if the cell's scenario is one, it adds what that lacks.
/// `loaded` is the scenario as it was written: the cell's has copies of modules, which may be private.
pub async fn record(
    session: &Session,
    loaded: &Scenario,
    cell: &Cell,
    earlier: Option<&Scenario>,
    options: &RecordOptions,
) -> Result<Recording> {
    let live = cell.edited(|scenario| scenario.hosts.retain(|_, host| !is_recorded(host)));
    let access = crate::runner::ExternalAccess::of(&live, session);
    let grants = &access.grants;
    access.check().map_err(|error| bad_input!("{error}"))?;
    let clouds = access.clouds();
    if !access.is_live() && !clouds.iter().any(|cloud| cloud.has_emulator()) {
        return Err(bad_input!(
            "name the real hosts to record with --allow-host, or an emulated cloud with --cloud; a mocked host is not recorded"
        ));
    }
    if let Some(raw) = grants.allow_host.iter().find(|grant| grant.is_raw()) {
        return Err(bad_input!(
            "--allow-host {raw}: only HTTP and HTTPS can be recorded"
        ));
    }
    let recorder = Recorder::default();
    let mut real = session
        .runner
        .attempt(
            &live,
            &RunOverrides {
                recorder: Some(recorder.clone()),
                ..RunOverrides::default()
            },
        )
        .await?;
    if let Some(reason) = &real.unavailable {
        bail!("the cell could not be run: {reason}");
    }
    let cell_id = recorder.id().map(|id| Replacement(id, PLAIN_ID.to_owned()));
    let replacements = cell_id.into_iter().chain(options.replace.clone());
    let mut kept_ids = options.keep_id.clone();
    if clouds.contains(&Cloud::Aws) {
        // The replay signs in to this account again.
        kept_ids.push(crate::cloud::AWS_ACCOUNT.to_owned());
    }
    let mut ids = Pseudonyms::new(replacements.collect(), &kept_ids);
    let random_values = recorder.random_values();
    let real_exchanges = recorder.take()?;
    ensure!(
        !real_exchanges.is_empty(),
        "no granted host or emulator replied, so there is nothing to record. {}",
        real.findings.iter().join(" ")
    );

    let mut scrubber = Scrubber::new(
        crate::runner::sensitive_attributes(session, cell).await?,
        &options.keep,
    );
    let passed = access.variables()?;
    let secret = passed
        .iter()
        .filter(|(name, value)| !is_plain(name, value, &real_exchanges))
        .collect_vec();
    for (name, value) in &secret {
        scrubber.secret(name.as_str(), value);
    }
    let mut as_run = loaded.clone();
    pass_env(&mut as_run, &passed)?;
    let exchanges = exchange::convert(real_exchanges, &mut scrubber)?;

    let earlier = earlier.or(Some(loaded).filter(|loaded| loaded.hosts.values().any(is_recorded)));
    let mut scenario = match earlier {
        Some(earlier) => extend::start(earlier, &as_run, &mut ids)?,
        None => {
            as_run.matrix.overlay(&session.resolver.set());
            // Pin each axis that the scenario leaves open, or a replay could choose other versions.
            let (mut axes, given) = (Selections::released(&cell.axes), as_run.matrix.clone());
            as_run.reported = axes.clone();
            axes.0.retain(|axis, _| *axis != crate::axis::Axis::Variant);
            axes.overlay(&given);
            axes.0
                .retain(|_, selection| !selection.0.iter().any(crate::axis::Pick::reaches_host));
            Scenario {
                matrix: axes,
                needs: Needs::default(),
                ..as_run
            }
        }
    };
    let added = extend::add(&mut scenario, exchanges, &mut ids)?;
    // A cloud that gave way to a real host would now give way to nothing.
    scenario.cloud.0 = clouds.into_iter().collect();
    add_unknown_names(&mut scenario.hosts, &real);
    ids.rewrite_all(&mut scenario)?;
    // A secret that contains an id is still a secret after that id was replaced.
    let remains = secret
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), ids.remains_of(value)?)));
    let remains = remains.collect_vec();
    for (name, value) in &remains {
        scrubber.secret(name.as_str(), value);
    }
    let secret = secret.into_iter().chain(&remains).collect_vec();
    list_generated(&mut scenario, &random_values, &ids);
    let tokens = web_tokens::find(&serde_json::to_string(&scenario.hosts)?);
    scrubber.scenario(&mut scenario)?;
    web_tokens::restore_claims(&mut scenario, &tokens, &ids, &mut scrubber)?;

    let is_replaced = |(name, value)| scenario.env.get(name) != Some(value);
    let has_other_values = scenario.files != loaded.files
        || scenario.steps != loaded.steps
        || loaded.env.iter().any(is_replaced);
    scenario.made_up_values |= has_other_values;

    let text = scenario.to_yaml()?;
    if let Some((name, _)) = secret
        .iter()
        .find(|(_, value)| value.len() >= DISTINCT && text.contains(value))
    {
        bail!(
            "the value of {name} would be in the file, so nothing was written; --replace can name a value for it"
        );
    }
    let mut notes = real.findings.iter().map(ToString::to_string).collect_vec();
    notes.extend(scrubber.summary());
    if ids.len() > 0 {
        notes.push(format!(
            "Replaced {} with made-up ones.",
            count(ids.len(), "id")
        ));
    }
    ids.rewrite_all(&mut real.steps)?;
    let file = session
        .resolver
        .matrix(&cell.file.with(scenario.clone()).into())
        .await?
        .file;
    let replay = Cell {
        file,
        axes: cell.axes.clone(),
    };
    let (outcome, differences) = verify::replay(session, &replay, &real, &mut scrubber).await?;
    Ok(Recording {
        scenario,
        outcome,
        added,
        differences,
        notes,
    })
}

fn is_recorded(host: &Host) -> bool {
    host.routes.is_empty() && (!host.recorded.is_empty() || host.faults.no_such_host)
}

/// Whether a granted value is a setting, or only says where a recorded host is.
fn is_plain(name: &EnvName, value: &str, real_exchanges: &[RecordedExchange]) -> bool {
    let host = crate::text::regex!(r"^(?:https?://)?([\w.-]+)(?::[0-9]+)?/?$").captures(value);
    is_harmless_variable(name.as_str())
        || host.is_some_and(|host| {
            real_exchanges
                .iter()
                .any(|exchange| exchange.host == host[1])
        })
}

/// Writes the granted variables into the scenario. In the real run they overrode any that it set.
fn pass_env(scenario: &mut Scenario, passed: &[(EnvName, String)]) -> Result<()> {
    let forget =
        |env: &mut Env| env.retain(|name, _| passed.iter().all(|(granted, _)| granted != name));
    for variant in scenario.variants.values_mut() {
        forget(&mut variant.env);
        for step in &mut variant.steps {
            forget(&mut step.env);
        }
    }
    for step in &mut scenario.steps {
        forget(&mut step.env);
    }
    for (name, value) in passed {
        scenario.env.insert(
            name.clone(),
            value
                .parse()
                .ok()
                .with_context(|| format!("{name} is not text"))?,
        );
    }
    Ok(())
}

/// Lists for each host those of `random_values` that its requests hold. One that is in a planted
/// state is the same in every run, and is left out.
fn list_generated(scenario: &mut Scenario, random_values: &BTreeSet<String>, ids: &Pseudonyms) {
    let is_planted = |value: &str| {
        let mut texts = scenario.files.texts();
        texts.any(|(path, text)| path.name().ends_with(".tfstate") && text.contains(value))
    };
    let values = random_values.iter().map(|value| ids.rewrite(value));
    let values = values.filter(|value| !is_planted(value)).collect_vec();
    for (name, host) in &mut scenario.hosts {
        for value in &values {
            let is_sent = host.recorded.iter().any(|entry| {
                [name.as_str(), &entry.request.target, &entry.request.body]
                    .iter()
                    .any(|text| text.contains(value))
            });
            if let Ok(value) = value.parse()
                && is_sent
                && !host.generated.contains(&value)
            {
                host.generated.push(value);
            }
        }
    }
}

/// Makes each host name that did not resolve in the real run fail in the replay too.
fn add_unknown_names(hosts: &mut Hosts, real: &Attempt) {
    let lookups = real
        .steps
        .iter()
        .flat_map(|step| &step.network.lookups)
        .filter(|lookup| !lookup.found);
    for name in lookups.filter_map(|lookup| lookup.name.parse::<HostPattern>().ok()) {
        if !name.is_wildcard() && !hosts.keys().any(|pattern| pattern.covers(name.as_str())) {
            hosts.entry(name).or_default().faults.no_such_host = true;
        }
    }
}

fn open_port(host: &mut Host, port: u16, in_use: bool) {
    if !host.open_ports().contains(&port) {
        let keeps_web = host.ports.is_empty() && (in_use || !host.recorded.is_empty());
        if keeps_web {
            host.ports.extend(WEB_PORTS);
        }
        host.ports.push(port);
    }
}
