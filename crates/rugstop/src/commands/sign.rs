//! `rugstop sign`, and keeping a signature true through the commands that edit a lock.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rugstop_clients::Scope;
use rugstop_contract::text;
use rugstop_engine::workspace::Workspace;
use rugstop_store::signing::{self, SigningKey};
use rugstop_store::{LockSnapshot, Project};

use crate::{Exit, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A private SSH key, or the public half of one in ssh-agent [default: `signing.key` in your settings]
    #[arg(long, value_name = "KEY")]
    key: Option<PathBuf>,
    /// Your own lock, in place of the project's
    #[arg(long, short)]
    global: bool,
}

pub(super) fn run(workspace: &Workspace, args: &Args) -> Result<Exit> {
    let project = workspace.project(if args.global { Scope::User } else { Scope::Project })?;
    terminal::require_if_set(&project)?;
    let path = args.key.clone().or(project.key_path()?);
    let path = path.context("name a key with --key, or once with `rugstop config set --global signing.key FILE`")?;
    sign(workspace, &project, &project.snapshot()?, &SigningKey::read(&path)?).map(|()| Exit::Clean)
}

fn sign(workspace: &Workspace, project: &Project, snapshot: &LockSnapshot, key: &SigningKey) -> Result<()> {
    let (servers, written) = (text::count(snapshot.open()?.0.servers.len(), "server"), snapshot.sign(key)?);
    let (lock, written) = (workspace.show(&project.lock_path), workspace.show(&written));
    terminal::say(&format!("Signed {lock} ({servers}) and its settings, in {written}."))?;
    if let Err(error) = project.trusted() {
        terminal::warn(format!("{error:#}").lines().next().unwrap_or_default());
    }
    Ok(())
}

fn is_signed(project: &Project) -> bool {
    signing::signature_path(&project.lock_path).exists()
}

fn remind(workspace: &Workspace, project: &Project, why: &str) {
    let (lock, command) = (workspace.show(&project.lock_path), project.signing_command());
    let state =
        if is_signed(project) { "no longer as it was signed" } else { "not signed, so its guards will not start" };
    terminal::warn(&format!("{lock} is {state}{why}. Read the change, and run `{command}`."));
}

/// Says so if a command leaves a signature behind.
pub(super) struct Reminder(Workspace, Vec<(Project, [rugstop_store::files::Stamp; 2])>);

impl Reminder {
    pub(super) fn start(workspace: Workspace) -> Self {
        let needs_signature = |project: &Project| is_signed(project) || project.needs_signature().unwrap_or(false);
        let signed = workspace.projects(false).into_iter().flatten().filter(needs_signature);
        let stamped = signed.map(|project| (project.clone(), Self::stamps(&project))).collect();
        Self(workspace, stamped)
    }

    fn stamps(project: &Project) -> [rugstop_store::files::Stamp; 2] {
        let [lock, _, settings] = project.stamps();
        [lock, settings]
    }
}

impl Drop for Reminder {
    fn drop(&mut self) {
        for (project, _) in
            self.1.iter().filter(|(project, stamps)| project.lock_path.exists() && Self::stamps(project) != *stamps)
        {
            remind(&self.0, project, "");
        }
    }
}

/// Signs again after a review, but only what was signed before it plus what the person has just approved.
/// Otherwise one honest approval would vouch for any edit that was slipped into the lock.
pub(super) struct Renewal<'a> {
    project: &'a Project,
    before: LockSnapshot<'a>,
}

impl<'a> Renewal<'a> {
    pub(super) fn start(project: &'a Project) -> Option<Self> {
        Some(Self { project, before: is_signed(project).then(|| project.snapshot().ok())?? })
    }

    pub(super) fn finish(self, workspace: &Workspace) -> Result<()> {
        let (project, now) = (self.project, self.project.snapshot()?);
        if now.is_same(&self.before) {
            return Ok(());
        }
        let Some(path) = project.key_path()?.filter(|_| terminal::is_interactive()) else {
            remind(workspace, project, "");
            return Ok(());
        };
        let key = SigningKey::read(&path).context("approved, but not signed")?;
        let trusted = project.trust_paths()?;
        let was_signed =
            if trusted.is_empty() { self.before.check(&key.as_signers()) } else { self.before.check_against(&trusted) };
        if was_signed.is_ok() && now.follows(&self.before) {
            return sign(workspace, project, &now, &key).context("approved, but not signed; run `rugstop sign`");
        }
        remind(workspace, project, ", and has more in it than a trusted signature and this review cover");
        Ok(())
    }
}
