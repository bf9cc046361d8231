//! Finds the env files and registry logins in the granted folders that are not the server's own, in order to hide them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rugstop_contract::text::is_among;
use rugstop_inspect::secrets;
use rugstop_sandbox::is_env_file;
use rugstop_store::files::{self, real};

use super::Reach;
use super::env_files::name_of;
use crate::launch::git;

/// Package managers' settings, which are hidden if they hold a credential.
const SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml bunfig.toml .bunfig.toml pip.conf uv.toml";
/// The search is a part of every start.
const MAX_FOLDERS: usize = 64;
const MAX_ENTRIES: usize = 4000;
const MAX_TRACKED_FILES: usize = 100;
/// The texts reach the sandbox in a variable, whose length is limited.
const MAX_TRACKED_BYTES: usize = 16 << 10;
const UNSEARCHED: &str = "node_modules site-packages __pycache__ target dist build vendor venv .venv .git .cache";

/// Every env file has one of these in its name.
const ENV_MARKS: [&str; 2] = [".env", ".dev.vars"];

/// Whether this file is hidden from a server that it does not belong to.
pub(super) fn holds_secrets(path: &Path) -> bool {
    (is_env_file(path) && !path.is_dir()) || (is_among(SETTINGS, &name_of(path)) && has_credential(path))
}

fn has_credential(settings: &Path) -> bool {
    let text = settings.is_file().then(|| files::read_text(settings).ok()).flatten().unwrap_or_default();
    text.lines().any(|line| {
        let Some((key, value)) = line.split_once('=').or_else(|| line.split_once(": ")) else { return false };
        let (key, value) = (key.to_lowercase(), value.trim().trim_matches(['"', '\'']));
        let is_login = ["_auth", "token", "password", "authident"].iter().any(|word| key.contains(word));
        !value.is_empty() && !value.starts_with('$') && (is_login || secrets::redact(line) != line)
    })
}

/// Hides them, and lets out those that git tracks as they are.
pub(super) fn hide(cwd: &Path, reach: &mut Reach) {
    let Found { mut files, repositories } = search(reach.write.iter().chain(&reach.read));
    let tracked = BTreeMap::from_iter(repositories.iter().flat_map(|repository| tracked_in(repository, &files)));
    files.extend(tracked.keys().cloned());
    let mut bytes_left = MAX_TRACKED_BYTES;
    for path in files {
        let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|mark| path.join(mark).exists());
        if is_environment || reach.exempt.contains(&path) || reach.hidden.iter().any(|denied| path.starts_with(denied))
        {
            continue;
        }
        // The server can read this very text from git in any case. Hiding such a file would only break a checkout.
        if tracked.get(&path) == Some(&Tracked::Unchanged) {
            let is_within = |folder: &PathBuf| path.starts_with(folder);
            let may_change = reach.write.iter().any(is_within) && !reach.read_only.iter().any(is_within);
            let set = if may_change && !path.ends_with(".envrc") { &mut reach.write } else { &mut reach.read };
            set.insert(path.clone());
            reach.exempt.insert(path);
        } else if holds_secrets(&path) || path.ends_with(".env") {
            if tracked.contains_key(&path) {
                let text = (!path.is_symlink()).then(|| git::text_at("", &path)).flatten();
                let text = text.filter(|text| text.len() <= bytes_left);
                bytes_left -= text.as_ref().map_or(0, String::len);
                reach.tracked_secrets.insert(path.clone(), text);
            }
            reach.secret_files.insert(path);
        }
    }
    let usual = Some(cwd.join(".env")).filter(|path| path.is_file() && !reach.exempt.contains(path));
    reach.secret_files.extend(usual);
}

#[derive(Default)]
struct Found {
    /// What is named like an env file or a package manager's settings.
    files: BTreeSet<PathBuf>,
    repositories: BTreeSet<PathBuf>,
}

/// Looks in the folders nearest the top. The sandbox hides deeper env files by their names.
fn search<'a>(grants: impl Iterator<Item = &'a PathBuf>) -> Found {
    let mut folders = VecDeque::from_iter(grants.filter(|path| path.is_dir()).cloned());
    let (mut found, mut entries_left) = (Found::default(), MAX_ENTRIES);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        for entry in folder.read_dir().into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if is_env_file(Path::new(&*name)) || is_among(SETTINGS, &name) {
                found.files.insert(entry.path());
            } else if name == ".git" {
                found.repositories.insert(folder.clone());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_among(UNSEARCHED, &name) {
                folders.push_back(entry.path());
            }
        }
    }
    found
}

#[derive(PartialEq)]
enum Tracked {
    Unchanged,
    /// Or it is a link.
    Edited,
}

/// The env files that a repository tracks at any depth, and its logins among `found`.
fn tracked_in(repository: &Path, found: &BTreeSet<PathBuf>) -> Vec<(PathBuf, Tracked)> {
    let logins = found.iter().filter(|path| path.starts_with(repository) && !is_env_file(path) && holds_secrets(path));
    let mut names = Vec::from_iter(logins.map(|path| name_of(path)));
    // Most repositories track none, and that can be seen without starting git.
    let index =
        Some(repository.join(".git/index")).filter(|index| index.is_file()).and_then(|index| fs::read(index).ok());
    if !index.is_some_and(|index| !names.is_empty() || names_env_file(&index)) {
        return Vec::new();
    }
    names.extend(ENV_MARKS.map(|mark| format!("{mark}*")));
    let patterns = Vec::from_iter(names.iter().map(|name| format!(":(icase)*{name}")));
    // The server may have written the index, and may have put a link in a folder's place.
    let is_inside = |path: &Path| {
        let folder = path.parent().unwrap_or(path);
        folder.strip_prefix(repository).is_ok_and(|inner| real(folder) == real(repository).join(inner))
    };
    let mut blobs = git::blobs(repository, &patterns);
    blobs.retain(|(path, _)| (path.is_file() || path.is_symlink()) && is_inside(path) && holds_secrets(path));
    blobs.truncate(MAX_TRACKED_FILES);
    let plain = Vec::from_iter(blobs.iter().map(|(path, _)| path.as_path()).filter(|path| !path.is_symlink()));
    let hashes = git::hashes(repository, &plain);
    let state = |path, blob| if hashes.get(path) == Some(blob) { Tracked::Unchanged } else { Tracked::Edited };
    blobs.iter().map(|(path, blob)| (path.clone(), state(path, blob))).collect()
}

/// In git's index, each path ends with a zero byte.
fn names_env_file(index: &[u8]) -> bool {
    ENV_MARKS.iter().flat_map(|mark| memmem::find_iter(index, mark)).any(|at| {
        let name = index[at..].iter().take(255).take_while(|byte| **byte != 0).copied();
        is_env_file(Path::new(&*String::from_utf8_lossy(&Vec::from_iter(name))))
    })
}
