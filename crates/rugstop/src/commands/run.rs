//! `rugstop run`

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};
use rugstop_clients::split_command;
use rugstop_contract::{Definition, Difference};
use rugstop_guard::{Decision, Event, Fail, Guard, Mode, Policy, Reason, Witness};

use crate::guarding::{Admission, Alerts, Commons, Flags, Origin, Recorder, Watch, stand_in};
use crate::{Exit, launch, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// enforce, or observe: report the same and change nothing [default: the settings', or enforce]
    #[arg(long)]
    mode: Option<Mode>,
    /// Refuse calls on rugstop's own error, whatever the mode and the settings
    #[arg(long)]
    fail_closed: bool,
    #[command(flatten)]
    origin: Origin,
}

pub(super) fn run(lock: Option<&Path>, args: &Args) -> Result<Exit> {
    let located = args.origin.locate(lock)?;
    let mut admission = Admission::default();
    let flags =
        Flags { server: args.origin.name.clone(), mode: args.mode, fail: args.fail_closed.then_some(Fail::Closed) };
    let (mut watch, mut policy) = Watch::start(located.project.clone(), flags, |lock| {
        admission = args.origin.admit(&located, lock.clone());
        admission.name.clone()
    });
    let Admission { obstacle, launch, .. } = admission;
    let name = policy.server.clone();
    if policy.fault.is_none() && policy.pins.is_empty() {
        terminal::warn(&format!("{name}: not pinned in {}", located.project.lock_path.display()));
    }
    let alerts = Alerts::start(&name, watch.settings.clone())?;
    let commons = Commons::new(located.project.clone(), &name, launch, watch.settings.clone(), alerts.clone());
    let mut recorder = Recorder::new(located.project, &name, watch.settings.clone(), alerts.clone());
    obstacle.as_ref().inspect(|obstacle| report(&mut recorder, &policy, obstacle));

    let is_launch_refused = obstacle.is_some() && policy.mode == Mode::Enforce;
    let cannot_start = policy.fault.is_some() && policy.fail == Fail::Closed;
    policy.is_launch_refused = is_launch_refused;
    let guard = Guard::new(policy, Box::new(recorder), Box::new(commons), Instant::now());
    let mut invocation = if is_launch_refused {
        launch::invocation_of(&[std::env::current_exe()?.display().to_string(), stand_in::COMMAND.to_owned()])
    } else {
        split_command(launch::invocation_of(&args.origin.command))
    };
    let unfilled = if is_launch_refused { Vec::new() } else { launch::fill_variables(&mut invocation, guard.vault()) };
    if !unfilled.is_empty() {
        terminal::warn(&format!("{name}: {}", launch::unfilled_advice(&name, &unfilled)));
    }
    let refresh = || watch.changed().map(|policy| Policy { is_launch_refused, ..policy });
    let exit = match (!cannot_start).then(|| rugstop_wire::relay(&invocation, guard, refresh)) {
        None => Exit::Unusable,
        Some(Ok(status)) => status.map_or(Exit::Clean, Exit::Like),
        Some(Err(error)) => {
            terminal::error(&anyhow!("{name}: cannot start `{}`: {error}", invocation.program));
            Exit::Unchecked
        }
    };
    alerts.finish();
    Ok(exit)
}

fn report(recorder: &mut Recorder, policy: &Policy, obstacle: &Difference) {
    let [approved, seen] = [&obstacle.approved, &obstacle.seen].map(|launch| launch.as_ref().map(Definition::digest));
    let (decision, reason) = (Decision::Withhold, Reason::Launch);
    recorder.record(
        &policy.context(None),
        &Event::Definition { item: &obstacle.id, decision, reason, approved, seen, grades: [].into() },
    );
}
