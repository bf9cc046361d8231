//! Finds the env files and registry logins in the granted folders that are not the server's own, in order to hide them.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use rugstop_contract::text::is_among;
use rugstop_sandbox::{holds_login, is_env_file, is_registry_settings};
use rugstop_store::files;

use super::Reach;

/// The search is a part of every start.
const MAX_FOLDERS: usize = 64;
const MAX_ENTRIES: usize = 4000;
const UNSEARCHED: &str = "node_modules site-packages __pycache__ target dist build vendor venv .venv .git .cache";

/// Whether this file is hidden from a server that it does not belong to.
pub(super) fn holds_secrets(path: &Path) -> bool {
    let is_login = || path.is_file() && files::read_text(path).is_ok_and(|text| holds_login(&text));
    (is_env_file(path) && !path.is_dir()) || (is_registry_settings(path) && is_login())
}

/// Those near the top of the grants, and the one that libraries look for.
pub(super) fn find(cwd: &Path, reach: &Reach) -> Vec<PathBuf> {
    let mut found = search(reach.write.iter().chain(&reach.read));
    found.extend(Some(cwd.join(".env")).filter(|path| path.is_file()));
    found.retain(|path| {
        let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|mark| path.join(mark).exists());
        !is_environment && !reach.exempt.contains(path) && (holds_secrets(path) || path.ends_with(".env"))
    });
    found.into_iter().collect()
}

/// What is named like an env file or a package manager's settings. The sandbox judges deeper ones as they are used.
fn search<'a>(grants: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    let mut folders = VecDeque::from_iter(grants.filter(|path| path.is_dir()).cloned());
    let (mut found, mut entries_left) = (BTreeSet::new(), MAX_ENTRIES);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        for entry in folder.read_dir().into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if is_env_file(Path::new(&*name)) || is_registry_settings(Path::new(&*name)) {
                found.insert(entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_among(UNSEARCHED, &name) {
                folders.push_back(entry.path());
            }
        }
    }
    found
}
