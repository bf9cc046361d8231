//! `rugstop canary`

mod plan;
mod replay;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rugstop_clients::Scope;
use rugstop_contract::text;
use rugstop_engine::workspace::Workspace;
use rugstop_store::files::{self, Access};

use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Guard a connection as `run` does, and keep each call of a tool
    Record(super::run::Args),
    /// Make the recorded calls to a candidate, and say whether it is safe to upgrade
    #[command(after_help = "Exit codes: 0 safe, 1 breaking, 2 nothing to replay, 3 the replay failed.")]
    Replay(replay::Args),
    /// Write the recorded calls as a corpus, without their results' values
    Export {
        #[command(flatten)]
        server: Server,
        /// Where it goes [default: stdout]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Forget the recorded calls
    Clear(Server),
}

#[derive(clap::Args)]
struct Server {
    /// The server's name in the lock
    #[arg(long, alias = "server")]
    name: String,
    /// Your own lock, in place of the project's
    #[arg(long, short)]
    global: bool,
}

pub(super) fn run(lock: Option<PathBuf>, args: &Args) -> Result<Exit> {
    let project = |server: &Server| {
        Workspace::here(lock.clone())?.project(if server.global { Scope::User } else { Scope::Project })
    };
    match &args.action {
        Action::Record(args) => return super::run::run(lock.as_deref(), args, true),
        Action::Replay(args) => return replay::run(&Workspace::here(lock)?.trusting(args.trust.file.clone()), args),
        Action::Export { server, output } => {
            Workspace::here(lock.clone())?.check_output(output.as_deref())?;
            let (traces, mut seen) = (project(server)?.traces(&server.name)?, HashSet::new());
            ensure!(!traces.is_empty(), "no call of {} is recorded; `rugstop canary record` does that", server.name);
            // The latest of equal entries stays, since a replay goes by the latest.
            let mut lines = Vec::from_iter(
                traces.iter().rev().map(|trace| trace.to_corpus_line()).filter(|line| seen.insert(line.clone())),
            );
            lines.reverse();
            match output {
                Some(path) => files::write(path, lines.concat().as_bytes(), Access::Usual)?,
                None => terminal::print(&lines.concat())?,
            }
            terminal::note(&format!(
                "Exported {}. Read their arguments before you commit them.",
                text::count(lines.len(), "call")
            ));
        }
        Action::Clear(server) => {
            project(server)?.clear_traces(&server.name)?;
            terminal::say(&format!("No call of {} is recorded now.", server.name))?;
        }
    }
    Ok(Exit::Clean)
}
