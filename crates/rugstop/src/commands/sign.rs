//! `rugstop sign`

use std::path::PathBuf;

use anyhow::Result;
use rugstop_engine::signing;
use rugstop_engine::workspace::Workspace;

use crate::{Exit, flags, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A private SSH key, or the public key of one that ssh-agent holds [default: `signing.key` in your settings]
    #[arg(long, value_name = "KEY")]
    key: Option<PathBuf>,
    /// Sign your own lock instead of the project's
    #[arg(long, short)]
    global: bool,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let project = workspace.project(flags::scope(args.global))?;
    terminal::require_if_set(&project)?;
    terminal::say(&signing::sign_lock(workspace, &project, args.key.as_deref())?)?;
    Ok(Exit::Clean)
}
