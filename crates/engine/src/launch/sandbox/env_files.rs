//! The env files that are a server's own, since its entry names them or its code loads them.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use rugstop_inspect::packages::{Operand, Tool, calls, commands};
use rugstop_sandbox::is_env_file;
use rugstop_store::files::{paths_in, real};

use super::named::Entry;
use super::protected::Protected;
use super::sources::Source;
use super::{Reach, loaders, projects};
use crate::launch::files::Files;
use crate::launch::local_code;
use crate::launch::settings::Kind;
use crate::targets::{ServerGroup, TargetServer};

const MANIFESTS: [&str; 5] = ["pyproject.toml", "Pipfile", "Cargo.toml", "go.mod", "Gemfile"];

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Whether the files of a script would get the env files beside and above it.
pub(crate) fn loads_env_files(script_files: &[PathBuf]) -> bool {
    Source::of_script(script_files).iter().any(loaders::loads_env_file)
}

/// Notes in the lock which scripts load env files, for a server that could read any file until now.
pub(crate) fn approve_loaders(group: &ServerGroup, target: &TargetServer) -> anyhow::Result<()> {
    let files = Files::of(group, target);
    group.project.update_lock(|lock| {
        let Some(pins) = lock.servers.get_mut(&target.name) else { return Ok(()) };
        pins.rewrite_launches(|launch| {
            let mut marked = launch.clone();
            local_code::mark_env_loaders(group, &files, &mut marked.code);
            marked
        });
        Ok(())
    })
}

/// The env files in a folder that this code would load from there.
pub(super) fn loaded_by(sources: &[Source], folder: &Path) -> Vec<PathBuf> {
    let loading =
        Vec::from_iter(sources.iter().filter(|source| loaders::loads_env_file(source)).flat_map(loaders::code_lines));
    if loading.is_empty() {
        return Vec::new();
    }
    let names = |text: &str| loading.iter().any(|line| line.contains(text));
    // As in `.env.${NODE_ENV}`.
    let computes_name = [".env.$", ".env.{", ".env.\"", ".env.'", "dotenv-flow"].into_iter().any(names);
    let is_loaded = |path: &PathBuf| {
        let name = name_of(path);
        is_env_file(path) && (name == ".env" || names(&name) || (computes_name && name.starts_with(".env.")))
    };
    paths_in(folder).filter(is_loaded).collect()
}

/// Whether a project that the launch starts by a command's name depends on a library that loads env files.
pub(in crate::launch) fn has_env_loader(group: &ServerGroup, files: &Files) -> bool {
    projects::of(files, &group.dirs).iter().any(|project| loads_env_files(&manifests_of(project)))
}

fn manifests_of(project: &Path) -> [PathBuf; 5] {
    MANIFESTS.map(|name| project.join(name))
}

/// Opens the env files that the entry names, and those that its runner or its own code loads.
pub(super) fn open_own(group: &ServerGroup, entry: &Entry, files: &Files, reach: &mut Reach) {
    let protected = LazyCell::new(|| Protected::of(group));
    let is_no_key = |path: &PathBuf| !protected.hides_as_key(path) && !protected.hides_as_key(&real(path));
    let named = reach.read.union(&reach.write).filter(|path| is_env_file(path) && is_no_key(path));
    for path in Vec::from_iter(named.cloned()) {
        if reach.read_only.contains(&path) || path.ends_with(".envrc") {
            reach.write.remove(&path);
            reach.read.insert(path.clone());
        }
        reach.exempt.insert(path);
    }
    let mut loaded = std::mem::take(&mut reach.env_files);
    for project in &projects::of(files, &group.dirs) {
        loaded.extend(loaded_by(&Source::of_script(&manifests_of(project)), project));
    }
    let of_runner = files.settings.iter().filter(|file| file.kind == Kind::Env).map(|file| file.path.clone());
    let of_clients = group.examined.iter().flat_map(|config| config.env_files());
    let of_clients = of_clients.filter_map(|name| super::locate(&group.dirs, name));
    // A server that could make one of these would choose the variables of its next start.
    reach.read_only.extend(of_runner.clone().chain(of_clients).filter(|path| !path.exists()));
    if runner_loads(entry) {
        loaded.extend(of_runner);
    }
    // A link that came with a repository may lead anywhere.
    let stays_near = |path: &PathBuf| {
        let near = [path.parent(), super::project_of(&group.dirs)];
        near.into_iter().flatten().any(|folder| real(path).starts_with(real(folder)))
    };
    for path in loaded.into_iter().filter(|path| path.is_file() && stays_near(path) && is_no_key(path)) {
        reach.read.insert(path.clone());
        reach.exempt.insert(path);
    }
}

/// Whether the env files that the launch's runners know of are meant for the server. Those of Bun and Deno are not,
/// unless they run the project's own code and are to load them.
fn runner_loads(entry: &Entry) -> bool {
    let says = |text: &str| entry.words.iter().any(|word| word.contains(text));
    let all = commands(&entry.words);
    let mut calls = all.iter().flat_map(|command| calls(command));
    says("dotenv")
        || says("env-cmd")
        || says("--env")
        || calls.all(|call| call.takes != Operand::Package && call.tool != Tool::Deno)
}
