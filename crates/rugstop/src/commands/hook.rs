//! `rugstop hook`

use anyhow::Result;
use rugstop_engine::setup::git_hook::GitHook;
use rugstop_engine::workspace::Workspace;

use crate::{Exit, terminal};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Run `rugstop diff` before each commit, ahead of any existing hook
    Install,
    /// Remove `rugstop diff` from the hook, and restore the earlier hook
    Uninstall,
}

pub(super) fn run(workspace: &Workspace, action: &Action) -> Result<Exit> {
    let hook = GitHook::find(workspace)?;
    let state = match action {
        Action::Install if hook.install()? => "now runs `rugstop diff` first",
        Action::Install => "runs `rugstop diff` already",
        Action::Uninstall if hook.uninstall()? => "is as it was before",
        Action::Uninstall => "does not run rugstop",
    };
    terminal::say(&format!("{} {state}.", workspace.show(&hook.path)))?;
    Ok(Exit::Clean)
}
