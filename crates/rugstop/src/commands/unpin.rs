//! `rugstop unpin`

use anyhow::Result;
use rugstop_engine::pinning::unpin::unpin;
use rugstop_engine::review::selector;
use rugstop_engine::workspace::Workspace;

use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server or item to unpin
    #[arg(value_name = "SERVER[/ITEM]", required_unless_present = "name")]
    selectors: Vec<String>,
    #[arg(long, alias = "server", hide = true)]
    name: Vec<String>,
    /// Unpin from your own lock [default: the project's lock, or else your own]
    #[arg(long, short)]
    global: bool,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let selectors = [&args.selectors[..], &args.name].concat();
    let projects = workspace.projects(args.global)?;
    let project = selector::project_that_pins(&projects, &selectors)?;
    terminal::require_if_set(project)?;
    unpin(project, &selectors)?;
    for selector in &selectors {
        terminal::say(&format!("Unpinned {selector} in {}.", workspace.show(&project.lock_path)))?;
    }
    Ok(Exit::Clean)
}
