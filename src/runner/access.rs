//! What a cell may reach beyond its worker: mocks, services, clouds, real hosts and the person's variables.

use anyhow::Result;

use super::SessionContext;
use super::live::Policy;
use crate::error::bad_input;
use crate::matrix::{Cell, Grants};
use crate::network::HostTable;
use crate::scenario::{Cloud, EnvName};

/// The grants that hold for one cell, and the names that exist for it.
pub struct ExternalAccess<'a> {
    cell: &'a Cell,
    pub grants: Grants,
}

impl<'a> ExternalAccess<'a> {
    pub fn of(cell: &'a Cell, context: &SessionContext) -> Self {
        Self {
            cell,
            grants: context
                .options
                .grants
                .for_scenario(&cell.file, &context.project),
        }
    }

    /// Fails, naming the flags, unless the cell has been granted all that it asks for and could do.
    pub fn check(&self) -> Result<()> {
        let scenario = self.cell.scenario();
        self.grants.check(scenario)?;
        if self.is_live() {
            let steps = scenario.steps_of(self.cell.axes.variant());
            Policy::new(self.cell, self.grants.write_access()).check_steps(&steps)?;
        }
        Ok(())
    }

    /// Whether the cell can reach a real host. Running it may cost money and change things, so it is
    /// never run more often than the person asked.
    pub fn is_live(&self) -> bool {
        !self.grants.allow_host.is_empty() && self.host_table().reaches_out()
    }

    pub(super) fn host_table(&self) -> HostTable {
        let scenario = self.cell.scenario();
        HostTable {
            services: scenario.services.keys().cloned().collect(),
            hosts: scenario.hosts_of(self.cell.axes.variant()),
            grants: self.grants.allow_host.clone(),
            clouds: None,
        }
    }

    /// The scenario's clouds, apart from those for which the cell has been granted a real host.
    pub fn clouds(&self) -> Vec<Cloud> {
        let named = self.cell.scenario().cloud.0.iter().copied();
        named.filter(|cloud| !self.has_real(*cloud)).collect()
    }

    /// Whether the cell has been granted a host that may be the real `cloud`.
    pub fn has_real(&self, cloud: Cloud) -> bool {
        let mut grants = self.grants.allow_host.iter();
        grants.any(|grant| cloud.may_be_at(&grant.endpoint.host))
    }

    /// The person's variables that the cell gets, with their values.
    pub fn variables(&self) -> Result<Vec<(EnvName, String)>> {
        read_variables(&self.grants)
    }
}

pub(super) fn read_variables(grants: &Grants) -> Result<Vec<(EnvName, String)>> {
    let read = |name: &EnvName| match std::env::var(name.as_str()) {
        Ok(value) => Ok((name.clone(), value)),
        Err(std::env::VarError::NotPresent) => Err(bad_input!("--pass-env {name}: it is not set")),
        Err(std::env::VarError::NotUnicode(_)) => {
            Err(bad_input!("--pass-env {name}: it is not UTF-8"))
        }
    };
    grants.pass_env.iter().map(read).collect()
}
