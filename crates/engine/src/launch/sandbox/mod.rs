//! Confines a configured server to its own code, to what its entry names, and to its profile in the lock.

mod data;
mod env_files;
mod links;
mod listing;
mod loaders;
mod named;
mod own_code;
mod projects;
mod proposal;
mod protected;
mod reach;
mod runners;
mod secret_files;
mod sources;
mod unapproved;
mod worktrees;

use std::path::{Path, PathBuf};

pub(super) use env_files::has_env_loader;
pub(crate) use env_files::{approve_loaders, loads_env_files};
pub(crate) use proposal::{after_approval, for_new_pins};
pub use proposal::{code_hosts, proposal, proposal_for_tools, widen};
pub(crate) use protected::is_protected;
pub use reach::Reach;
use rugstop_clients::{BaseDirs, split_command};
use rugstop_contract::text::is_among;
use rugstop_contract::{Invocation, Profile, ServerPins};
use rugstop_inspect::packages::{Word, commands, program_name};
use rugstop_launch::packages::Installed;
use rugstop_sandbox::Support;
pub(crate) use rugstop_sandbox::is_env_file;
use rugstop_store::Settings;
use rugstop_store::files::{hashed_name, real};
pub use unapproved::ReleaseOptions;
pub(crate) use unapproved::{Confined, ConfinementError, Isolation};

use crate::launch_text::{command_of, words_of};
use crate::refusals::Address;
use crate::targets::{ServerGroup, TargetServer};
use crate::{grants, unconfirmed};

/// Why a server that is to be confined is not started.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    #[error("`require-sandbox` is set, so it was not started: {}", .0.join("; "))]
    Required(Vec<String>),
    #[error("cannot prepare its sandbox: {0}")]
    Prepare(#[from] std::io::Error),
}

/// The profile that a start of this target is held to. A server that has no pin yet gets the narrowest.
///
/// `None` if it runs unconfined: it is remote, a container, the user's pin without a profile, or its sandbox is off.
pub fn in_force(group: &ServerGroup, target: &TargetServer) -> Option<Profile> {
    let written = as_written(group, target)?;
    let without_profile = group.lock.servers.get(&target.name).filter(|pins| is_from_before(pins));
    Some(without_profile.map_or(written, |pins| proposal::until_confirmed(group, target, pins)))
}

/// The same, without deriving a profile that the lock lacks.
fn as_written(group: &ServerGroup, target: &TargetServer) -> Option<Profile> {
    let pins = group.lock.servers.get(&target.name);
    if !can_confine(target) || (pins.is_some_and(is_from_before) && !confines_without_profile(group)) {
        return None;
    }
    let profile = grants::obeyed(&group.project, &pins.and_then(|pins| pins.sandbox.clone()).unwrap_or_default());
    profile.off.is_none().then_some(profile)
}

/// Whether a pin without a profile is confined all the same. A stranger can leave the profile out.
pub(crate) fn confines_without_profile(group: &ServerGroup) -> bool {
    !group.is_in_ci && Support::probe().confines() && !opens_protected(group)
}

/// Whether a grant in this lock can open keys and protected files. Anyone may have written a cloned lock.
pub fn opens_protected(group: &ServerGroup) -> bool {
    unconfirmed::check_confirmed(&group.project).unwrap_or(false)
}

/// Whether a local server was approved without a profile.
pub fn is_from_before(pins: &ServerPins) -> bool {
    let is_local = |launch: &rugstop_contract::Launch| {
        let command = command_of(launch);
        launch.command.is_some() && !runs_engine(&command) && !is_own_server(&command)
    };
    let mut launches = pins.launches().peekable();
    pins.sandbox.is_none() && !pins.is_empty() && (launches.peek().is_none() || launches.any(|(_, one)| is_local(&one)))
}

/// Whether the lock confines this server, or will once it is pinned. That is the same on every machine.
pub(super) fn has_profile(group: &ServerGroup, server: &str) -> bool {
    let is_off = |pins: &ServerPins| pins.sandbox.as_ref().is_some_and(|profile| profile.off.is_some());
    group.lock.servers.get(server).is_none_or(|pins| !is_from_before(pins) && !is_off(pins))
}

/// Whether the target is a local program that rugstop's sandbox applies to.
pub fn can_confine(target: &TargetServer) -> bool {
    let Ok(invocation) = &target.invocation else { return false };
    invocation.remote.is_none() && !is_container(target) && !is_own_server(invocation)
}

/// A container is confined by its engine.
pub fn is_container(target: &TargetServer) -> bool {
    target.invocation.as_ref().is_ok_and(|invocation| runs_engine(&split_command(invocation.clone())))
}

fn runs_engine(invocation: &Invocation) -> bool {
    let is_engine = |word: &str| {
        // A project's own script of that name is no engine.
        let is_installed = !word.contains(['/', '\\']) || Path::new(word).has_root();
        is_installed && is_among("docker podman nerdctl docker-compose", &program_name(word))
    };
    let words = words_of(invocation);
    let programs = Vec::from_iter(commands(&words).iter().filter_map(|command| program_of(command)));
    // Anything else in the line would run on this machine with no sandbox at all.
    let only_prepares = |word: &str| is_among("sh bash zsh dash cmd cd export set true", &program_name(word));
    programs.iter().any(|word| is_engine(word.text))
        && programs.iter().all(|word| is_engine(word.text) || only_prepares(word.text))
}

/// `rugstop mcp` reads the locks and starts their servers, each in its own sandbox.
fn is_own_server(invocation: &Invocation) -> bool {
    let is_own = |command: std::process::Command| {
        std::env::current_exe().is_ok_and(|own| real(&own) == real(Path::new(command.get_program())))
    };
    invocation.args.first().is_some_and(|first| first == "mcp") && rugstop_wire::command(invocation).is_ok_and(is_own)
}

/// The word of a command that names what it runs, after `env` and the like.
fn program_of<'a>(command: &[Word<'a>]) -> Option<Word<'a>> {
    let leads_up = |word: &str| {
        word.contains('=') || word.starts_with('-') || is_among("env exec nice nohup sudo", &program_name(word))
    };
    command.iter().copied().find(|word| !leads_up(word.text))
}

/// Where a path of a profile is on this machine. `None` for a relative one where no project is open.
pub fn locate(dirs: &BaseDirs, grant: &str) -> Option<PathBuf> {
    match Path::new(grant).strip_prefix("~") {
        Ok(rest) => Some(tidy(&dirs.home.join(rest))),
        Err(_) if Path::new(grant).has_root() => Some(tidy(Path::new(grant))),
        Err(_) => Some(tidy(&project_of(dirs)?.join(grant))),
    }
}

/// A desktop client starts its servers in the home folder or above it, and that is no project.
fn project_of(dirs: &BaseDirs) -> Option<&Path> {
    (!real(&dirs.home).starts_with(real(&dirs.root))).then_some(dirs.root.as_path())
}

/// The path without `.` and `..`. Links are left for the sandbox, which knows whether a server could have made them.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

/// The folder that a confined server has in place of the user's home folder.
pub fn private_home(group: &ServerGroup, server: &str) -> PathBuf {
    let owner = [group.project.lock_path.as_os_str().as_encoded_bytes(), b"\0", server.as_bytes()].concat();
    group.project.folders.state.join("homes").join(hashed_name(&owner))
}

/// The home folder of the target's install scripts, if they are to be confined.
pub(crate) fn script_home(group: &ServerGroup, target: &TargetServer) -> Option<PathBuf> {
    as_written(group, target).filter(|_| Support::probe().confines()).map(|_| private_home(group, &target.name))
}

/// One start of a server.
#[derive(Clone, Copy)]
pub(crate) struct Start<'a> {
    pub(crate) group: &'a ServerGroup,
    pub(crate) target: &'a TargetServer,
    /// The code that has taken the place of its runner.
    pub(crate) installed: Option<&'a Installed>,
}

impl Start<'_> {
    /// `invocation` is complete, with its secrets filled in.
    pub(crate) fn confine(
        &self,
        invocation: &mut Invocation,
        profile: &Profile,
        settings: &Settings,
        reports: Option<&Address>,
    ) -> Result<(), SandboxError> {
        let support = Support::probe();
        if settings.requires_sandbox() && !support.gaps().is_empty() {
            return Err(SandboxError::Required(support.gaps()));
        } else if !support.confines() {
            return Ok(());
        }
        let (group, reach) = (self.group, Reach::of_start(self, invocation, profile));
        let cwd = tidy(&group.dirs.cwd.join(invocation.cwd.clone().unwrap_or_default()));
        // Git is asked for the user's name while the grants are searched for env files.
        let (mut spec, added) = std::thread::scope(|scope| {
            let added = || reach.added_variables(group);
            let asking = std::thread::Builder::new().spawn_scoped(scope, added);
            let spec = reach.to_spec(group, &cwd, private_home(group, &self.target.name));
            (spec, asking.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(added))
        });
        spec.listens = profile.runs_commands;
        if let Some(reports) = reports {
            reports.attach(&mut spec);
        }
        let mut confined = invocation.clone();
        for (name, value) in added {
            confined.env.entry(name).or_insert(Some(value));
        }
        confined.env.extend(profile.deny.env.iter().map(|name| (name.clone(), None)));
        rugstop_launch::sandbox::confine(&mut confined, &spec, |name| reach.variables.contains(name))?;
        invocation.launcher = confined.launcher;
        Ok(())
    }

    /// For a candidate that a person has read, and has agreed to run with all that the approved code gets.
    pub(crate) fn as_approved(
        &self,
        mut invocation: Invocation,
        settings: &Settings,
    ) -> Result<Confined, SandboxError> {
        if let Some(profile) = in_force(self.group, self.target) {
            self.confine(&mut invocation, &profile, settings, None)?;
        }
        Ok(Confined(invocation))
    }
}
