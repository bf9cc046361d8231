//! `rugstop run`

mod entry;
mod listening;

use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rugstop_engine::guarding::{GuardEnd, GuardOptions, guard_connection};
use rugstop_guard::Mode;

use crate::{Exit, terminal};
use entry::EntryFlags;
use listening::Listening;

#[derive(clap::Args)]
pub(super) struct Args {
    /// `enforce` blocks what is not approved, and `observe` only reports it [default: the `mode` setting, or enforce]
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(["enforce", "observe"]).try_map(|name| name.parse::<Mode>()))]
    mode: Option<Mode>,
    /// Refuse calls when rugstop itself has an error, whatever the mode and the settings say
    #[arg(long)]
    fail_closed: bool,
    #[command(flatten)]
    entry: EntryFlags,
    #[command(flatten)]
    listening: Listening,
}

pub(super) fn run(lock: Option<&Path>, args: &Args, records_calls: bool) -> Result<Exit> {
    let options = GuardOptions {
        entry: args.entry.entry(lock)?,
        mode: args.mode,
        fails_closed: args.fail_closed,
        listen: args.listening.listen_config()?,
        records_calls,
    };
    Ok(match guard_connection(options)? {
        GuardEnd::Closed => Exit::Clean,
        GuardEnd::ServerExited(status) => Exit::Like(status),
        GuardEnd::FailedClosed => Exit::Unusable,
        GuardEnd::ServerNotStarted(error) => {
            terminal::error(&error);
            Exit::Unchecked
        }
    })
}
