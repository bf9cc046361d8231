//! Signs a lock, and keeps its signature valid through the commands that edit it.

pub mod manifest;

use std::path::Path;

use anyhow::{Context, Result};
use rugstop_contract::text;
use rugstop_store::files::Stamp;
use rugstop_store::signing::{self, SigningKey};
use rugstop_store::{LockSnapshot, Project};

use crate::workspace::Workspace;

/// Signs the project's lock and settings with this key, or else with the one that the settings name.
/// Returns a sentence that says so.
pub fn sign_lock(workspace: &Workspace, project: &Project, key: Option<&Path>) -> Result<String> {
    let key = key.map(Path::to_owned).or(project.key_path()?);
    let key = key.context("name a key with --key, or once with `rugstop config set --global signing.key FILE`")?;
    sign(workspace, project, &project.snapshot()?, &SigningKey::read(&key)?)
}

fn sign(workspace: &Workspace, project: &Project, snapshot: &LockSnapshot, key: &SigningKey) -> Result<String> {
    let (servers, signature) = (snapshot.open()?.0.servers.len(), snapshot.sign(key)?);
    if let Err(error) = project.trusted() {
        log::warn!("{}", format!("{error:#}").lines().next().unwrap_or_default());
    }
    let (lock, servers) = (workspace.show(&project.lock_path), text::count(servers, "server"));
    Ok(format!("Signed {lock} ({servers}) and its settings, in {}.", workspace.show(&signature)))
}

pub(crate) fn is_signed(project: &Project) -> bool {
    signing::signature_path(&project.lock_path).exists()
}

fn remind(workspace: &Workspace, project: &Project, why: &str) {
    let (lock, command) = (workspace.show(&project.lock_path), project.signing_command());
    let state =
        if is_signed(project) { "no longer as it was signed" } else { "not signed, so its guards will not start" };
    log::warn!("{lock} is {state}{why}. Read the change, and run `{command}`.");
}

/// Warns, when it is dropped, about each lock that needs a signature and has been edited since it was started.
pub struct UnsignedEditWarning {
    workspace: Workspace,
    watched: Vec<(Project, [Stamp; 2])>,
}

impl UnsignedEditWarning {
    pub fn start(workspace: Workspace) -> Self {
        let needs_signature = |project: &Project| is_signed(project) || project.needs_signature().unwrap_or(false);
        let signed = workspace.projects(false).into_iter().flatten().filter(needs_signature);
        let watched = signed.map(|project| (project.clone(), Self::stamps(&project))).collect();
        Self { workspace, watched }
    }

    fn stamps(project: &Project) -> [Stamp; 2] {
        let [lock, _, settings] = project.stamps();
        [lock, settings]
    }
}

impl Drop for UnsignedEditWarning {
    fn drop(&mut self) {
        for (project, stamps) in &self.watched {
            if project.lock_path.exists() && Self::stamps(project) != *stamps {
                remind(&self.workspace, project, "");
            }
        }
    }
}

/// Signs again after a review, but only what was signed before it plus what the person has just approved.
/// Otherwise one honest approval would vouch for any edit that was slipped into the lock.
pub struct SignatureRenewal<'a> {
    project: &'a Project,
    before: LockSnapshot<'a>,
}

impl<'a> SignatureRenewal<'a> {
    pub fn start(project: &'a Project) -> Option<Self> {
        Some(Self { project, before: is_signed(project).then(|| project.snapshot().ok())?? })
    }

    /// Signs if the lock has changed and `may_sign` says that a person is there. Otherwise it only warns.
    /// Returns a sentence if it has signed.
    pub fn finish(self, workspace: &Workspace, may_sign: bool) -> Result<Option<String>> {
        let (project, now) = (self.project, self.project.snapshot()?);
        if now.is_same(&self.before) {
            return Ok(None);
        }
        let Some(path) = project.key_path()?.filter(|_| may_sign) else {
            remind(workspace, project, "");
            return Ok(None);
        };
        let key = SigningKey::read(&path).context("approved, but not signed")?;
        let trusted = project.trust_paths()?;
        let was_signed =
            if trusted.is_empty() { self.before.check(&key.as_signers()) } else { self.before.check_against(&trusted) };
        if was_signed.is_ok() && now.follows(&self.before) {
            return sign(workspace, project, &now, &key)
                .map(Some)
                .context("approved, but not signed; run `rugstop sign`");
        }
        remind(workspace, project, ", and has more in it than a trusted signature and this review cover");
        Ok(None)
    }
}
