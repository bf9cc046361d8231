//! `rugstop run`

mod listening;
mod origin;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rugstop_contract::{Definition, Difference, Invocation};
use rugstop_engine::guarding::{Admission, Alerts, Flags, ReceiptSigner, Recorder, StoredState, Watch};
use rugstop_engine::{approach, launch};
use rugstop_guard::{Decision, Event, EventSink, Fail, Guard, Mode, Policy, Reason, SharedState};
use rugstop_store::Settings;
use rugstop_wire::Proxy;

use crate::{Exit, terminal};
use listening::Listening;
use origin::OriginFlags;

#[derive(clap::Args)]
pub(super) struct Args {
    /// To observe is to report the same and change nothing [default: the settings', or enforce]
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(["enforce", "observe"]).try_map(|name| name.parse::<Mode>()))]
    mode: Option<Mode>,
    /// Refuse calls on rugstop's own error, whatever the mode and the settings
    #[arg(long)]
    fail_closed: bool,
    #[command(flatten)]
    origin: OriginFlags,
    #[command(flatten)]
    listening: Listening,
}

/// `traces` also keeps each call for `canary replay`.
pub(super) fn run(lock: Option<&Path>, args: &Args, traces: bool) -> Result<Exit> {
    let origin = args.origin.origin()?;
    let (located, listen_config) = (origin.locate(lock)?, args.listening.listen_config()?);
    ensure!(listen_config.is_none() || located.invocation.remote.is_some(), "--port needs --url, and takes no command");
    let mut admission = None;
    let flags = Flags { server: origin.name.clone(), mode: args.mode, fail: args.fail_closed.then_some(Fail::Closed) };
    let (mut watch, mut policy) = Watch::start(located.project.clone(), flags, |lock, settings| {
        admission.insert(origin.admit(&located, lock.clone(), settings)).name.clone()
    })?;
    let Admission { group, checked, identity, .. } = admission.unwrap_or_else(|| origin.admit_without_lock(&located));
    let name = policy.server.clone();
    if policy.fault.is_none() && policy.pins.is_empty() {
        terminal::warn(&format!("{name}: not pinned in {}", located.project.lock_path.display()));
    }
    if args.mode.is_some_and(|mode| mode != watch.settings.get().policy(&name, args.mode, None).mode) {
        terminal::warn(&format!("{name}: enforcing, as {} demands", Settings::system_path().display()));
    }
    let alerts = Alerts::start(&name, watch.settings.clone())?;
    watch.warn_through(alerts.clone());
    let (project, settings, own_alerts) = (located.project.clone(), watch.settings.clone(), alerts.clone());
    let receipt_signer = ReceiptSigner::new(&project.folders, settings.clone(), alerts.clone());
    let own_signer = receipt_signer.clone();
    let recorder = move |name: &str| {
        Recorder::new(project.clone(), name, settings.clone(), own_alerts.clone(), &own_signer, traces)
    };
    checked.obstacle().inspect(|obstacle| report(&mut recorder(&name), &policy, obstacle));
    let (project, settings, own_alerts) = (located.project.clone(), watch.settings.clone(), alerts.clone());
    let surroundings = move |policy: &Policy, client: Option<&str>| -> (Box<dyn EventSink>, Box<dyn SharedState>) {
        let stored_state = StoredState::new(
            project.clone(),
            &policy.server,
            client,
            identity.clone(),
            settings.clone(),
            own_alerts.clone(),
        );
        (Box::new(recorder(&policy.server)), Box::new(stored_state))
    };

    let cleared = checked.clear(policy.mode != Mode::Enforce);
    let (is_launch_refused, cannot_start) = (cleared.is_err(), policy.fault.is_some() && policy.fail == Fail::Closed);
    policy.is_launch_refused = is_launch_refused;
    let (listening, (event_sink, shared)) =
        (listen_config.map(|listen_config| (listen_config, policy.clone())), surroundings(&policy, None));
    let guard = Guard::new(policy, event_sink, shared, Instant::now());
    let fill = |invocation: &mut Invocation| {
        let unfilled = launch::fill_variables(invocation, guard.vault());
        if !unfilled.is_empty() {
            terminal::warn(&format!("{name}: {}", launch::unfilled_advice(&name, &unfilled)));
        }
    };
    let endpoint = match cleared {
        Ok(server) => server.endpoint_with(&group, &watch.settings.get(), true, fill).map(|(endpoint, ())| endpoint),
        Err(_) => approach::endpoint_of_stand_in(),
    };
    // The guard runs for long, and has its own copy of the pins.
    drop(group);
    let refresh = || {
        receipt_signer.tick();
        watch.changed().map(|policy| Policy { is_launch_refused, ..policy })
    };
    let serve = || {
        let endpoint = endpoint.map_err(|error| anyhow!("{name}: {error}"))?;
        let pin = endpoint.invocation.remote.as_ref().and_then(|remote| remote.trust.pin.as_ref());
        ensure!(
            pin.is_none_or(|pin| pin.sum.is_some()),
            "{name}: its pin is not confirmed; run `rugstop scan` in a terminal"
        );
        let Some((listen_config, policy)) = listening else {
            return Ok(rugstop_wire::relay(&endpoint, guard, refresh).map_or_else(
                |error| {
                    terminal::error(&anyhow!("{name}: cannot start `{}`: {error}", endpoint.invocation.program));
                    Exit::Unchecked
                },
                |status| status.map_or(Exit::Clean, Exit::Like),
            ));
        };
        let upstream = endpoint
            .upstream
            .ok_or_else(|| anyhow!("{name}: this is not its approved launch; review that with `rugstop approve`"))?;
        let scheme = if listen_config.tls_cert.is_some() { "https" } else { "http" };
        let proxy = Proxy::start(
            listen_config,
            upstream,
            policy,
            Box::new(move |policy, client| surroundings(policy, Some(client))),
        );
        let proxy = proxy.map_err(|error| anyhow!("{name}: {error}"))?;
        terminal::note(&format!("rugstop: {name}: listening on {scheme}://{}/mcp", proxy.address));
        proxy.run(refresh);
        Ok(Exit::Clean)
    };
    let exit = if cannot_start { Ok(Exit::Unusable) } else { serve() };
    receipt_signer.finish();
    alerts.finish();
    exit
}

fn report(recorder: &mut Recorder, policy: &Policy, obstacle: &Difference) {
    let [approved, seen] = [&obstacle.approved, &obstacle.seen].map(|launch| launch.as_ref().map(Definition::digest));
    let (decision, reason) = (Decision::Withhold, Reason::Launch);
    recorder.record(
        &policy.context(None),
        &Event::Definition { item: &obstacle.id, decision, reason, approved, seen, grades: [].into() },
    );
}
