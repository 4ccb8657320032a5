//! The clouds of one cell.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::emulators::{EmulatorError, PendingEmulator};
use super::{Credentials, Emulators, Settings, aws, azure, google, kubernetes};
use crate::axis::Profile;
use crate::message::{Finding, FindingKind};
use crate::network::{CloudApi, CloudReply, Request};
use crate::scenario::{CanonicalRequest, Cloud, Hosts};

const ADVICE: &str = "answer it with a route under `hosts`, or record a real account";

/// Signs a cell in to its clouds, and lends it their emulators. Dropping it gives them back.
pub struct CellClouds {
    emulators: Arc<Emulators>,
    clouds: BTreeMap<Cloud, CloudState>,
}

struct CloudState {
    /// The scenario has a recording of the cloud, so no emulator is started.
    is_recorded: bool,
    /// The scenario overrides some of its replies.
    has_routes: bool,
    /// Set by the first request that needs it, with the time of that request.
    emulator: OnceLock<(PendingEmulator, Instant)>,
    /// How long that request waited for the emulator to be ready.
    waited: OnceLock<Duration>,
}

impl CellClouds {
    /// `hosts` are the cell's mocks and recordings.
    pub fn new(
        emulators: Arc<Emulators>,
        clouds: impl IntoIterator<Item = Cloud>,
        hosts: &Hosts,
    ) -> Self {
        let with_state = |cloud: Cloud| {
            let of_cloud = || hosts.iter().filter(|(name, _)| cloud.covers(name.as_str()));
            let state = CloudState {
                is_recorded: of_cloud().any(|(_, host)| !host.recorded.is_empty()),
                has_routes: of_cloud().any(|(_, host)| !host.routes.is_empty()),
                emulator: OnceLock::new(),
                waited: OnceLock::new(),
            };
            (cloud, state)
        };
        Self {
            emulators,
            clouds: clouds.into_iter().map(with_state).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.clouds.is_empty()
    }

    pub fn contains(&self, cloud: Cloud) -> bool {
        self.clouds.contains_key(&cloud)
    }

    pub fn credentials(&self, settings: &Settings) -> Credentials {
        let mut credentials = Credentials::default();
        for cloud in self.clouds.keys() {
            match cloud {
                Cloud::Aws => aws::add_credentials(&mut credentials, settings),
                Cloud::Google => google::add_credentials(&mut credentials),
                Cloud::Azure => azure::add_credentials(&mut credentials, settings),
                Cloud::Kubernetes => kubernetes::add_credentials(&mut credentials, settings),
            }
        }
        credentials
    }

    /// A finding for each emulator that the cell has called.
    pub fn labels(&self, profile: Profile) -> Vec<Finding> {
        let build = match profile {
            Profile::StandIn => " (conda-forge's build)",
            Profile::Upstream => "",
        };
        let mut labels = Vec::new();
        for (cloud, state) in &self.clouds {
            if let (Some(name), Some(_)) = (emulator_name(*cloud), state.emulator.get()) {
                let title = cloud.description().title;
                let text = format!(
                    "{title} was emulated by {name}{build}. The real service may answer differently."
                );
                labels.push(Finding::new(FindingKind::Emulated, text));
            }
        }
        labels
    }

    /// Why a failed step that `printed` this is the emulator's fault, if it is.
    pub fn fault_in(&self, printed: &str) -> Option<String> {
        let state = self.clouds.get(&Cloud::Aws)?;
        // A route may give a malformed reply on purpose.
        if state.has_routes || state.emulator.get().is_none() {
            return None;
        }
        let complaint = aws::unreadable_reply(printed)?;
        let name = emulator_name(Cloud::Aws)?;
        Some(format!(
            "the emulator {name} gave a reply that the provider cannot read ({complaint}); {ADVICE}"
        ))
    }

    /// The longest that the cell was kept waiting for an emulator to start. This waits for any
    /// that is still starting.
    pub async fn longest_wait(&self) -> Duration {
        let mut longest = Duration::ZERO;
        for state in self.clouds.values() {
            if let Some((emulator, asked)) = state.emulator.get()
                && emulator.clone().await.is_ok()
            {
                longest = longest.max(*state.waited.get_or_init(|| asked.elapsed()));
            }
        }
        longest
    }

    async fn emulate(
        &self,
        cloud: Cloud,
        request: &Request,
        canonical: &CanonicalRequest,
    ) -> CloudReply {
        let operation = match canonical.action() {
            Some(action) => format!("{action} at {}", request.host),
            None => format!("{} {}{}", canonical.method, request.host, canonical.target),
        };
        let operation = crate::text::shorten(&crate::text::escape_control(&operation), 300);
        let Some(name) = emulator_name(cloud) else {
            let title = cloud.description().title;
            return CloudReply::Fault(format!(
                "there is no emulator of {title} to answer {operation}; {ADVICE}"
            ));
        };
        let state = &self.clouds[&cloud];
        let (pending, asked) = state
            .emulator
            .get_or_init(|| (self.emulators.take(cloud), Instant::now()));
        let emulator = match pending.clone().await {
            Ok(emulator) => emulator,
            Err(reason) => {
                return CloudReply::Fault(format!("the emulator {name} did not start: {reason}"));
            }
        };
        state.waited.get_or_init(|| asked.elapsed());
        match emulator.send(request).await {
            Ok(response) => CloudReply::Emulated(response),
            Err(EmulatorError::Missing) => {
                CloudReply::Fault(format!("the emulator {name} lacks {operation}; {ADVICE}"))
            }
            Err(EmulatorError::Failed(reason)) => CloudReply::Fault(format!(
                "the emulator {name} failed on {operation} ({reason:#}); {ADVICE}"
            )),
        }
    }

    fn cloud_at(&self, name: &str) -> Option<Cloud> {
        self.clouds.keys().copied().find(|cloud| cloud.covers(name))
    }
}

/// The name and version of the emulator of `cloud`, if it has one.
pub(super) fn emulator_name(cloud: Cloud) -> Option<String> {
    match cloud {
        Cloud::Aws => Some(format!("moto {}", aws::MOTO.version)),
        Cloud::Kubernetes => Some(format!("kube-apiserver {}", kubernetes::API_SERVER.version)),
        Cloud::Google | Cloud::Azure => None,
    }
}

#[async_trait]
impl CloudApi for CellClouds {
    fn covers(&self, name: &str) -> bool {
        self.cloud_at(name).is_some()
    }

    async fn answer(&self, request: &Request, canonical: &CanonicalRequest) -> CloudReply {
        let Some(cloud) = self.cloud_at(&request.host) else {
            return CloudReply::Recorded;
        };
        let signed_in = match cloud {
            Cloud::Aws => aws::sign_in(request),
            Cloud::Google => google::sign_in(request),
            Cloud::Azure => azure::sign_in(request),
            Cloud::Kubernetes => None,
        };
        match signed_in {
            Some(response) => CloudReply::SignIn(response),
            None if self.clouds[&cloud].is_recorded => CloudReply::Recorded,
            None => self.emulate(cloud, request, canonical).await,
        }
    }
}

impl fmt::Debug for CellClouds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.clouds.keys()).finish()
    }
}

/// The cell's connections each hold this, so none of them can reach an emulator afterwards.
impl Drop for CellClouds {
    fn drop(&mut self) {
        for (cloud, state) in &mut self.clouds {
            if let Some((emulator, _)) = state.emulator.take() {
                self.emulators.give_back(*cloud, emulator);
            }
        }
    }
}
