//! `rugstop run`

use std::time::Instant;

use anyhow::{Result, anyhow};
use rugstop_contract::Invocation;
use rugstop_guard::{Fail, Guard, Mode};
use rugstop_store::Project;

use crate::guarding::{Alerts, Flags, Recorder, Watch};
use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server's name in the lock
    #[arg(long, alias = "server")]
    name: String,
    /// enforce, or observe: report the same and change nothing [default: the settings', or enforce]
    #[arg(long)]
    mode: Option<Mode>,
    /// Refuse calls on rugstop's own error, whatever the mode and the settings
    #[arg(long)]
    fail_closed: bool,
    /// The server's command
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub(super) fn run(project: Project, args: &Args) -> Result<Exit> {
    let flags = Flags { server: args.name.clone(), mode: args.mode, fail: args.fail_closed.then_some(Fail::Closed) };
    let (mut watch, policy) = Watch::start(project.clone(), flags);
    let cannot_start = policy.fault.is_some() && policy.fail == Fail::Closed;
    if policy.fault.is_none() && policy.pins.items.is_empty() {
        terminal::warn(&format!("{}: not pinned in {}", args.name, project.lock_path.display()));
    }
    let alerts = Alerts::start(&args.name, watch.settings.clone())?;
    let recorder = Recorder::new(project, &args.name, watch.settings.clone(), alerts.clone());
    let guard = Guard::new(policy, Box::new(recorder), Instant::now());
    let exit = match args.command.split_first().filter(|_| !cannot_start) {
        None => Exit::Unusable,
        Some((program, rest)) => {
            let invocation = Invocation { program: program.clone(), args: rest.to_vec(), ..Invocation::default() };
            match rugstop_wire::relay(&invocation, guard, || watch.changed()) {
                Ok(status) => status.map_or(Exit::Clean, Exit::Like),
                Err(error) => {
                    terminal::error(&anyhow!("{}: cannot start `{program}`: {error}", args.name));
                    Exit::Unchecked
                }
            }
        }
    };
    alerts.finish();
    Ok(exit)
}
