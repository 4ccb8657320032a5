//! What a cell reaches beyond its worker: mocks, services, real hosts and the person's variables.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::task::AbortOnDropHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::account::{LiveResources, PLAIN_ID, Policy};
use super::services::Services;
use super::{Attempt, CellRun, Session};
use crate::error::bad_input;
use crate::matrix::{Cell, Grants};
use crate::network::HostTable;
use crate::scenario::EnvName;

/// What a bench has to wind up.
#[derive(Default)]
pub(super) struct Reach {
    /// The host's variables that the cell was granted.
    pub passed_env: Vec<(EnvName, String)>,
    pub services: Services,
    /// Only for a cell that reaches a real host.
    pub account: Option<Arc<LiveResources>>,
    /// Keeps the command from ending before the account is cleaned up.
    pub unsettled: Option<TaskTrackerToken>,
    pub follower: Option<AbortOnDropHandle<()>>,
}

impl Reach {
    pub fn id(&self) -> &str {
        self.account
            .as_ref()
            .map_or(PLAIN_ID, |account| &account.id)
    }
}

impl Grants {
    /// The values of the variables that these grant.
    pub fn passed_env(&self) -> Result<Vec<(EnvName, String)>> {
        let passed = self
            .pass_env
            .iter()
            .map(|name| match std::env::var(name.as_str()) {
                Ok(value) => Ok((name.clone(), value)),
                Err(std::env::VarError::NotPresent) => {
                    Err(bad_input!("--pass-env {name}: it is not set"))
                }
                Err(std::env::VarError::NotUnicode(_)) => {
                    Err(bad_input!("--pass-env {name}: it is not UTF-8"))
                }
            });
        passed.collect()
    }
}

impl Session {
    /// What `cell` was granted.
    pub fn grants(&self, cell: &Cell) -> Grants {
        self.options.grants.for_scenario(&cell.file, &self.project)
    }

    /// Fails, naming the flags, unless `cell` has been granted all that it asks for and could do.
    pub fn check_grants(&self, cell: &Cell) -> Result<()> {
        let grants = self.grants(cell);
        grants.check(cell.scenario())?;
        if self.is_live(cell) {
            let steps = cell.scenario().steps_of(cell.axes.variant());
            Policy::new(cell, grants.write_access()).check_steps(&steps)?;
        }
        Ok(())
    }

    /// Whether `cell` can reach a real host. Running it may cost money and change things, so it is
    /// never run more often than the person asked.
    pub fn is_live(&self, cell: &Cell) -> bool {
        let grants = self.grants(cell);
        !grants.allow_host.is_empty() && Self::host_table(cell, &grants).reaches_out()
    }

    pub(super) fn host_table(cell: &Cell, grants: &Grants) -> HostTable {
        HostTable {
            services: cell.scenario().services.keys().cloned().collect(),
            hosts: cell.scenario().hosts_of(cell.axes.variant()),
            grants: grants.allow_host.clone(),
        }
    }
}

impl CellRun<'_> {
    /// Destroys what the cell created, and removes its services. If one of those had failed, this
    /// says so: what the cell saw of it is then no evidence.
    pub(super) async fn wind_up(&mut self) -> Option<String> {
        if let Some(follower) = self.reach.follower.take() {
            follower.abort();
            follower.await.ok();
        }
        match self.reach.account.clone() {
            Some(account) if self.overrides.cleans.is_some() => account.catch_up(&self.lease).await,
            Some(account) => self.clean_up(&account).await,
            None => {}
        }
        std::mem::take(&mut self.reach.services)
            .stop(&mut self.log)
            .await
    }
}

impl Attempt {
    /// With every cell's id the same, names made from it do not set outcomes apart.
    pub(super) fn without_id(mut self, id: &str) -> Result<Self> {
        if id != PLAIN_ID {
            self.steps =
                serde_json::from_str(&serde_json::to_string(&self.steps)?.replace(id, PLAIN_ID))?;
        }
        Ok(self)
    }
}
