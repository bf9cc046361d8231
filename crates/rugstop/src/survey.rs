//! Lists servers side by side, with progress on a terminal.

use std::time::Duration;

use rugstop_contract::{Capture, Concern, Contract, Identity, ItemType, Package, Revision, ServerPins};
use rugstop_guard::Vault;
use rugstop_store::Settings;
use rugstop_wire::{Cause, Endpoint, ListingOptions};

use crate::approach::{Cleared, scrubbed};
use crate::inspection::chameleon;
use crate::launch::{self, Answers};
use crate::remote;
use crate::targets::{Group, Target};

const AT_ONCE: usize = 32;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Servers")]
pub(crate) struct SurveyOptions {
    /// How long a server may take to start and answer
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    timeout: Duration,
    /// Offer only this protocol revision, such as 2026-07-28
    #[arg(long, value_name = "REVISION")]
    protocol: Option<Revision>,
    /// Start a server even though its launch is not the approved one
    #[arg(long)]
    pub(crate) start_changed: bool,
}

/// What starting a server has shown.
#[derive(Default)]
pub(crate) struct Survey {
    /// `None` where another entry for the same server was started in its place.
    pub(crate) contract: Option<Result<Contract, String>>,
    pub(crate) package: Option<Package>,
    /// What a remote server that has a pin has shown.
    pub(crate) identity: Option<Identity>,
    /// What it showed under other names, if that was asked for.
    pub(crate) disguises: Option<Result<Vec<Concern>, String>>,
}

/// Why a server could not be listed.
pub(crate) struct Failure {
    pub(crate) reason: String,
    pub(crate) cause: Option<Cause>,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, cause: None }
    }
}

impl Default for SurveyOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), protocol: None, start_changed: false }
    }
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let duration = number.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

impl SurveyOptions {
    pub(crate) fn options(&self, settings: &Settings, server: &str, pins: Option<&ServerPins>) -> ListingOptions {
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

    pub(crate) fn of(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// `client` is the name to give the server in place of rugstop's.
    pub(crate) fn capture(
        &self,
        group: &Group,
        server: &Cleared,
        settings: &Settings,
        client: Option<&'static str>,
    ) -> Result<Capture, Failure> {
        let (endpoint, vault) = server.endpoint(group, settings, true)?;
        self.capture_by(&endpoint, &vault, group, server.target(), settings, client)
    }

    pub(crate) fn capture_by(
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
pub(crate) fn all(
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
    let mut answers = Answers::default();
    let servers: Vec<_> = cleared.chunk_by(is_same).collect();
    let started: Vec<_> = servers.iter().map(|same| same[0].completed(group, &mut answers)).collect();
    let surveys = side_by_side(&started, |server| {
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
pub(crate) fn side_by_side<T: Send>(servers: &[Cleared], work: impl Fn(&Cleared) -> T + Sync) -> Vec<T> {
    crate::parallel::so_many_at_once(AT_ONCE, servers, |server| &server.target().name, work)
}
