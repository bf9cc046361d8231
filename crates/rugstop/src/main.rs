//! The `rugstop` command.

mod check;
mod commands;
mod example;
mod exit;
mod guarding;
mod inspection;
mod inventory;
mod launch;
mod machine;
mod publishers;
mod releases;
mod remote;
mod render;
mod review;
mod serving;
mod survey;
mod targets;
mod terminal;
mod workspace;
mod wrapping;

use std::process::ExitCode;

use clap::Parser;
use rugstop_wire::reaper;

use exit::Exit;

fn main() -> ExitCode {
    // One of these runs beside every server, so it skips all other set-up.
    if std::env::args_os().nth(1).is_some_and(|first| first == reaper::COMMAND) {
        let args: Vec<String> = std::env::args_os().skip(2).filter_map(|arg| arg.into_string().ok()).collect();
        return reaper::run(&args).map_or(Exit::Unusable, |()| Exit::Clean).into();
    }
    let exit = commands::Cli::parse().run().unwrap_or_else(|error| {
        terminal::error(&error);
        Exit::Unusable
    });
    exit.into()
}
