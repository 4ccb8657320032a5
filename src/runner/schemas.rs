//! Asks providers for their schemas. Each binary is asked once, and the store keeps the answer.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{CellRun, Interrupted, Options, RunOverrides, Session};
use crate::axis::{Axis, Component, ProviderId, Revision};
use crate::configuration::Requirements;
use crate::matrix::Cell;
use crate::scenario::{File, Files, Scenario};
use crate::secrets::SensitiveAttributes;
use crate::store::{Digest, Store};
use crate::terraform::{ProviderSchema, read_schemas};

/// The largest providers print tens of megabytes.
const MAX_SCHEMA: u64 = 256 << 20;

fn schema_key(binary: &Digest) -> String {
    format!("provider schema 2 of {binary}")
}

/// The key of the digest of the binary of `provider` that was asked last.
fn latest_key(provider: &ProviderId) -> String {
    format!("latest provider schema 1 of {provider}")
}

/// The schema of `provider` at the version that `cell` has.
pub async fn provider_schema(
    session: &Session,
    cell: &Cell,
    provider: &ProviderId,
) -> Result<ProviderSchema> {
    let cell = cell_with_only(cell, provider)?;
    let prepared = session.provisioner.prepare(&cell).await?;
    let entry = prepared.programs[0]
        .providers
        .first()
        .context("the cell does not have that provider")?;
    let binary = &entry.program.package.main.digest;
    let ask = async {
        // The provider runs in a cell that reaches no real host, whatever this session may reach.
        let offline = session.without_grants()?;
        let schema = Box::pin(ask_for_schema(&offline, &cell)).await;
        offline.close().await;
        schema
    };
    let schema = session
        .store
        .cached(&schema_key(binary), std::time::Duration::MAX, ask)
        .await?;
    session.store.remember(&latest_key(provider), binary)?;
    Ok(schema)
}

async fn ask_for_schema(session: &Session, cell: &Cell) -> Result<ProviderSchema> {
    let prepared = session.provisioner.prepare(cell).await?;
    let mut printed = None;
    let ask = async |run: &mut CellRun| {
        run.enter(0).await?;
        printed = run
            .ask_core(&["providers", "schema", "-json"], MAX_SCHEMA)
            .await?;
        Ok(Vec::new())
    };
    session
        .runner
        .visit(&prepared, &RunOverrides::default(), ask)
        .await?;
    let schemas = printed.and_then(|printed| read_schemas(printed.as_bytes()));
    schemas
        .and_then(|schemas| schemas.into_values().next())
        .context("`providers schema` failed")
}

/// What the providers of `cell` mark as sensitive. One that cannot say is reported and left out,
/// since its failure to start may be the bug.
pub async fn sensitive_attributes(session: &Session, cell: &Cell) -> Result<SensitiveAttributes> {
    let mut sensitive = SensitiveAttributes::default();
    let steps = cell.steps(session.profile);
    let providers: BTreeMap<&ProviderId, &Revision> =
        steps.iter().flat_map(|step| &step.providers).collect();
    for (provider, revision) in providers {
        let cell = cell.at(
            &Axis::Version(Component::Provider(provider.clone())),
            crate::axis::Value::Revision(revision.clone()),
        );
        match provider_schema(session, &cell, provider).await {
                Ok(schema) => add_sensitive(&mut sensitive, provider, &schema),
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => session.events.note(format!(
                    "The schema of {provider} could not be read, so its secrets are found without it: {error:#}."
                )),
            }
    }
    Ok(sensitive)
}

/// What the providers of `scenario` mark as sensitive, as far as the store knows. It runs nothing,
/// and takes the version of each provider that was asked last.
pub fn stored_sensitive_attributes(options: &Options, scenario: &Scenario) -> SensitiveAttributes {
    let mut sensitive = SensitiveAttributes::default();
    let root = options
        .cache
        .clone()
        .or_else(|| Store::default_root().ok())
        .filter(|root| root.is_dir());
    let Some(store) = root.and_then(|root| Store::open(&root).ok()) else {
        return sensitive;
    };
    for provider in Requirements::of(&scenario.files).providers {
        if let Some((binary, _)) = store.recall::<Digest>(&latest_key(&provider))
            && let Some((schema, _)) = store.recall(&schema_key(&binary))
        {
            add_sensitive(&mut sensitive, &provider, &schema);
        }
    }
    sensitive
}

fn add_sensitive(
    sensitive: &mut SensitiveAttributes,
    provider: &ProviderId,
    schema: &ProviderSchema,
) {
    for (kind, block) in schema
        .types()
        .chain([(&*provider.name, schema.configuration())])
    {
        for (path, attribute) in block.all_attributes() {
            if attribute.sensitive || attribute.write_only {
                sensitive.add(kind, &path);
            }
        }
    }
}

/// A cell with the image and the core of `cell`, whose configuration only requires `provider`.
fn cell_with_only(cell: &Cell, provider: &ProviderId) -> Result<Cell> {
    let text = format!(
        "terraform {{\n  required_providers {{\n    {} = {{ source = \"{provider}\" }}\n  }}\n}}\n",
        provider.name
    );
    let files = Files(
        [(
            "main.tf".parse().map_err(anyhow::Error::msg)?,
            File::plain(text),
        )]
        .into(),
    );
    let mut only = cell.edited(|scenario| {
        *scenario = Scenario {
            files,
            tags: scenario.tags.clone(),
            platform: scenario.platform,
            ..Scenario::default()
        };
    });
    for (axis, _) in cell.axes.iter() {
        let is_other_provider =
            matches!(axis, Axis::Version(Component::Provider(other)) if other != provider);
        if is_other_provider || matches!(axis, Axis::Variant | Axis::StepVersion(..)) {
            only.axes = only.axes.without(axis);
        }
    }
    Ok(only)
}
