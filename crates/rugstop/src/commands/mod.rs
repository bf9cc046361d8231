//! The command line: one module per command.

mod approve;
mod capture;
mod demo;
mod diff;
mod doctor;
mod events;
mod run;
mod scan;
mod selector;
mod unpin;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rugstop_store::{Folders, Project};

use crate::{Exit, example};

const EXIT_CODES: &str = "Exit codes: 0 clean, 1 findings, 2 wrong usage, a bad file or nothing to check, \
                          3 a server could not be checked.";

/// Keeps MCP servers to what you approved.
#[derive(Parser)]
#[command(name = "rugstop", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    /// The lock to use [default: the nearest rugstop.lock]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Files")]
    lock: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Pin the servers that have no pin yet, and check the others
    #[command(after_help = "Example: rugstop scan --name files -- npx -y @modelcontextprotocol/server-filesystem .")]
    Scan(scan::Args),
    /// Compare servers with their pins, and fail if they changed
    #[command(after_help = "Example: rugstop diff --config .mcp.json")]
    Diff(diff::Args),
    /// Review what was last seen, and pin what you accept
    #[command(after_help = "Example: rugstop approve files/read_file")]
    Approve(approve::Args),
    /// Guard a live connection: only what is approved reaches the client, or is called
    #[command(after_help = "Example: rugstop run --name files -- npx -y @modelcontextprotocol/server-filesystem .")]
    Run(run::Args),
    /// Show what guards have seen and decided
    #[command(after_help = "Example: rugstop events --server files --verdict deny --since 2h")]
    Events(events::Args),
    /// Say what is wrong or withheld, and what to do about it
    Doctor,
    /// Drop the pins of a server or an item
    #[command(after_help = "Example: rugstop unpin files")]
    Unpin(unpin::Args),
    /// Write all that a server offers as JSON
    #[command(after_help = "Example: rugstop capture --name files > files.json")]
    Capture(capture::Args),
    /// Pin a built-in example server, let it change, and see it caught
    Demo,
    #[command(name = example::COMMAND, hide = true)]
    ExampleServer { capture: PathBuf },
}

impl Cli {
    pub(crate) fn run(self) -> Result<Exit> {
        let project = || match &self.lock {
            Some(path) => Project::at(path, Folders::of_user()?),
            None => Project::nearest(Folders::of_user()?),
        };
        match self.command {
            Command::Scan(args) => scan::run(&project()?, &args),
            Command::Diff(args) => diff::run(&project()?, &args),
            Command::Approve(args) => approve::run(&project()?, &args),
            Command::Run(args) => run::run(project()?, &args),
            Command::Events(args) => events::run(&Folders::of_user()?, &args),
            Command::Doctor => doctor::run(&project()?),
            Command::Unpin(args) => unpin::run(&project()?, &args),
            Command::Capture(args) => capture::run(&project()?, &args),
            Command::Demo => demo::run(),
            Command::ExampleServer { capture } => example::serve(&capture).map(|()| Exit::Clean),
        }
    }
}
