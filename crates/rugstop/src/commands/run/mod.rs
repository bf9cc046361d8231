//! `rugstop run`

mod listening;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rugstop_contract::Invocation;
use rugstop_engine::guarding::{GuardEnd, GuardOptions, WrappedEntry, guard_connection};
use rugstop_engine::launch_text;
use rugstop_guard::Mode;
use rugstop_store::Folders;

use crate::flags::{Address, Trust};
use crate::{Exit, terminal};
use listening::Listening;

#[derive(clap::Args)]
pub(super) struct Args {
    /// `enforce` blocks what is not approved, and `observe` only reports it [default: the `mode` setting, or enforce]
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(["enforce", "observe"]).try_map(|name| name.parse::<Mode>()))]
    mode: Option<Mode>,
    /// Refuse calls when rugstop itself has an error, whatever the mode and the settings say
    #[arg(long)]
    fail_closed: bool,
    /// The server's name in its config
    #[arg(long, alias = "server")]
    name: String,
    /// The config that starts this guard; its entry is compared with the approved launch
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// For Claude Code's local scope: the project that the entry is under
    #[arg(long, value_name = "FOLDER", requires = "config")]
    project: Option<PathBuf>,
    /// rugstop's own folders, for a server whose variables would otherwise move them
    #[arg(long, num_args = 3, value_names = ["HOME", "CONFIG", "STATE"])]
    folders: Vec<PathBuf>,
    /// Use your own lock, in place of the project's
    #[arg(long, short)]
    global: bool,
    #[command(flatten)]
    trust: Trust,
    /// The server's command
    #[arg(last = true, required_unless_present = "url", conflicts_with = "url")]
    command: Vec<String>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    listening: Listening,
}

pub(super) fn run(lock: Option<&Path>, args: &Args, records_calls: bool) -> Result<Exit> {
    let folders = <[PathBuf; 3]>::try_from(args.folders.clone()).ok();
    let entry = WrappedEntry {
        lock: lock.map(Path::to_owned),
        name: args.name.clone(),
        config: args.config.clone(),
        project: args.project.clone(),
        folders: folders.map(|[home, config, state]| Folders { home, config, state }),
        global: args.global,
        trust: args.trust.file.clone(),
        invocation: Invocation { remote: args.address.remote()?, ..launch_text::invocation_of(&args.command) },
    };
    let listen = args.listening.listen_config()?;
    let options = GuardOptions { entry, mode: args.mode, fails_closed: args.fail_closed, listen, records_calls };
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
