//! Lists servers side by side.

use std::time::Duration;

use rugstop_contract::{Capture, Concern, Contract, Identity, ItemType, Package, Revision, ServerPins};
use rugstop_guard::Vault;
use rugstop_store::Settings;
use rugstop_wire::{Cause, Endpoint, ListingOptions};

use crate::approach::{Cleared, scrubbed};
use crate::frontend::{Frontend, Unattended};
use crate::inspection::chameleon;
use crate::launch::{self, Answers};
use crate::remote;
use crate::targets::{Group, Target};

const AT_ONCE: usize = 32;

/// How servers are started and listed.
#[derive(Clone)]
pub struct SurveyOptions {
    pub timeout: Duration,
    /// The only protocol revision to offer.
    pub protocol: Option<Revision>,
    /// Start a server even though its launch is not the approved one.
    pub start_changed: bool,
    pub frontend: &'static dyn Frontend,
}

/// What starting a server has shown.
#[derive(Default)]
pub struct Survey {
    /// `None` where another entry for the same server was started in its place.
    pub contract: Option<Result<Contract, String>>,
    pub package: Option<Package>,
    /// What a remote server that has a pin has shown.
    pub identity: Option<Identity>,
    /// What it showed under other names, if that was asked for.
    pub disguises: Option<Result<Vec<Concern>, String>>,
}

/// Why a server could not be listed.
pub struct Failure {
    pub reason: String,
    pub cause: Option<Cause>,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, cause: None }
    }
}

impl Default for SurveyOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), protocol: None, start_changed: false, frontend: &Unattended }
    }
}

impl SurveyOptions {
    pub fn options(&self, settings: &Settings, server: &str, pins: Option<&ServerPins>) -> ListingOptions {
        let pinned = pins.into_iter().flat_map(|pins| pins.items.keys());
        ListingOptions {
            client: None,
            timeout: self.timeout,
            limits: settings.limits(),
            // The revision in which the server was approved, so that like is compared with like.
            preferred: pins.and_then(|pins| pins.facts.protocol.as_ref()?.parse().ok()),
            only: self.protocol,
            skip_resources: settings.has_live_resources(server),
            all_bodies: settings.pins_bodies(server),
            pinned_bodies: pinned
                .filter(|id| matches!(id.kind, ItemType::Contents | ItemType::Messages))
                .cloned()
                .collect(),
        }
    }

    pub fn of(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// `client` is the name to give the server in place of rugstop's.
    pub fn capture(
        &self,
        group: &Group,
        server: &Cleared,
        settings: &Settings,
        client: Option<&'static str>,
    ) -> Result<Capture, Failure> {
        let (endpoint, vault) = server.endpoint(group, settings, true)?;
        self.capture_by(&endpoint, &vault, group, server.target(), settings, client)
    }

    pub fn capture_by(
        &self,
        endpoint: &Endpoint,
        vault: &Vault,
        group: &Group,
        target: &Target,
        settings: &Settings,
        client: Option<&'static str>,
    ) -> Result<Capture, Failure> {
        let options =
            ListingOptions { client, ..self.options(settings, &target.name, group.lock.servers.get(&target.name)) };
        let (mut vault, unpinned) = (vault.clone(), ServerPins::default());
        vault.hide_own(
            &endpoint.invocation,
            std::env::vars_os(),
            group.lock.servers.get(&target.name).unwrap_or(&unpinned),
        );
        let capture = rugstop_wire::capture(endpoint, &options).map_err(|error| {
            let advice = match (&error.cause, &target.entry) {
                (Some(Cause::SignIn(_)), Some(_)) => format!("; run `rugstop login {}`", target.name),
                (Some(Cause::SignIn(_)), None) => {
                    format!("; run `rugstop login {} --url URL`, or pass --header", target.name)
                }
                (Some(Cause::Identity(_)), _)
                    if remote::given_pin(group, target).is_some_and(|pin| pin.sum.is_some()) =>
                {
                    "; if its owner confirms that, put it in `pin` or --pin, and then run `rugstop approve`".to_owned()
                }
                (Some(Cause::Identity(_)), _) => "; if its owner confirms that, `rugstop approve` pins it".to_owned(),
                _ => String::new(),
            };
            Failure { reason: vault.scrub(&format!("{error}{advice}")).into_owned(), cause: error.cause }
        })?;
        Ok(scrubbed(capture, &vault)?)
    }
}

/// Starts each server once, however many configs have it.
pub fn all(
    group: &Group,
    cleared: &[Cleared],
    survey_options: &SurveyOptions,
    settings: &Settings,
    tries_disguises: bool,
) -> Vec<(Target, Survey)> {
    let is_same = |one: &Cleared, other: &Cleared| {
        let (one, other) = (one.target(), other.target());
        one.name == other.name
            && one.launch.as_ref().zip(other.launch.as_ref()).is_some_and(|(one, other)| one.is_same_server(other))
    };
    let mut answers = Answers::new(survey_options.frontend);
    let servers: Vec<_> = cleared.chunk_by(is_same).collect();
    let started: Vec<_> = servers.iter().map(|same| same[0].completed(group, &mut answers)).collect();
    let surveys = side_by_side(survey_options.frontend, &started, |server| {
        let target = server.target();
        let list = |client| {
            let capture = survey_options.capture(group, server, settings, client)?;
            capture.into_contract(&settings.limits()).map_err(|error| Failure::from(error.to_string()))
        };
        let contract = list(None);
        let identity = match &contract {
            Err(Failure { cause: Some(Cause::Identity(seen)), .. }) => Some(seen.clone()),
            _ => remote::pin_of(group, target).filter(|pin| pin.sum.is_some()),
        };
        let (contract, list) =
            (contract.map_err(|failure| failure.reason), |client| list(client).map_err(|failure| failure.reason));
        let own = contract.as_ref().ok().filter(|_| tries_disguises);
        let disguises = own.map(|own| chameleon::compare(own, group.lock.servers.get(&target.name), list));
        let package = contract.is_ok().then(|| launch::python_package(server)).flatten();
        Survey { disguises, identity, contract: Some(contract), package }
    });
    let mut surveyed = Vec::new();
    for (same, mut survey) in servers.into_iter().zip(surveys) {
        let mut next = || Survey {
            contract: survey.contract.take(),
            package: survey.package.clone(),
            identity: survey.identity.clone(),
            disguises: survey.disguises.take(),
        };
        surveyed.extend(same.iter().map(|server| (server.target().clone(), next())));
    }
    surveyed
}

/// Runs `work` on every server at once, and returns the results in the servers' order.
pub fn side_by_side<T: Send>(
    frontend: &dyn Frontend,
    servers: &[Cleared],
    work: impl Fn(&Cleared) -> T + Sync,
) -> Vec<T> {
    crate::parallel::map(frontend, AT_ONCE, servers, |server| &server.target().name, work)
}
