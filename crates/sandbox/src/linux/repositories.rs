//! Finds the hooks and settings that a git repository keeps among ordinary files.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::git;
use super::paths::{self, Followed};

const MAX_HOOKS: usize = 64;
/// Settings files can include each other.
const MAX_SETTINGS_FILES: usize = 16;
const MAX_REMEMBERED: usize = 1024;

/// When a repository's settings and its folder of hooks last changed.
type Stamp = [Option<(u64, i64, i64)>; 2];

type Named = Arc<[Followed]>;

/// The repositories that the server has worked in. Each is read again once it has changed.
pub(super) struct Repositories {
    home: PathBuf,
    known: Mutex<HashMap<PathBuf, (Stamp, Named)>>,
}

impl Repositories {
    pub(super) fn new() -> Self {
        Self { home: std::env::var_os("HOME").unwrap_or_default().into(), known: Mutex::default() }
    }

    /// What the repository in `folder` runs or reads beyond its own files. `None` if there is no repository.
    pub(super) fn named_by(&self, folder: &Path) -> Option<Named> {
        let own = own_folder(folder)?;
        let stamp_of = |name| own.join(name).metadata().ok().map(|one| (one.ino(), one.ctime(), one.ctime_nsec()));
        let (stamp, mut known) = (["config", "hooks"].map(stamp_of), self.known.lock());
        if let Some((_, named)) = known.get(folder).filter(|(last, _)| *last == stamp) {
            return Some(named.clone());
        }
        let (mut named, mut hooks) = self.read_settings(own.join("config"), folder);
        named.extend(hooks.clone());
        hooks.push(own.join("hooks"));
        if paths::follow(&own).is_some_and(|own| !git::is_known_repository(&own.path)) {
            named.extend(git::AT_TOP.map(|name| own.join(name)));
        }
        // A hook is often a link to a script among the project's files.
        for hook in hooks.iter().flat_map(|hooks| hooks.read_dir().into_iter().flatten().flatten().take(MAX_HOOKS)) {
            if hook.file_type().is_ok_and(|kind| kind.is_symlink()) {
                named.push(hook.path());
            }
        }
        // Hooks that lie among all the other files would leave the server nothing to change.
        let is_apart = |found: &Followed| !paths::is_within(folder, &found.path);
        let named: Named = named.iter().filter_map(|path| paths::follow(path)).filter(is_apart).collect();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(folder.to_owned(), (stamp, named.clone()));
        Some(named)
    }

    /// The hooks and further settings that the user has set for all repositories.
    pub(super) fn named_by_user(&self) -> Vec<PathBuf> {
        let mut named = Vec::new();
        for file in [".gitconfig", ".config/git/config"] {
            let (included, hooks) = self.read_settings(self.home.join(file), Path::new(""));
            named.extend(included.into_iter().chain(hooks).filter(|path| path.is_absolute()));
        }
        named
    }

    /// The files that a settings file includes, and the folders of hooks that any of them names.
    fn read_settings(&self, first: PathBuf, work_tree: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let place =
            |base: &Path, value: &str| value.strip_prefix("~/").map_or(base.join(value), |rest| self.home.join(rest));
        let (mut files, mut hooks) = (vec![first], Vec::new());
        for at in 0..MAX_SETTINGS_FILES {
            let Some(file) = files.get(at).cloned() else { break };
            let text = read(&file).unwrap_or_default();
            hooks.extend(git::values(&text, "core", "hookspath").map(|value| place(work_tree, value)));
            let folder = file.parent().unwrap_or(work_tree);
            files.extend(git::values(&text, "include", "path").map(|value| place(folder, value)));
        }
        (files.split_off(1), hooks)
    }
}

/// Where the repository in `folder` has its settings, which all of its work trees share.
fn own_folder(folder: &Path) -> Option<PathBuf> {
    if folder.extension().is_some_and(|extension| extension == "git") && folder.join("HEAD").exists() {
        return Some(folder.to_owned());
    }
    let own = git_folder(folder)?;
    Some(if own == folder.join(".git") {
        own
    } else {
        own.join(read(&own.join("commondir")).unwrap_or_default().trim())
    })
}

/// Where the work tree in `folder` has its index. A submodule or a linked worktree says so in a file.
pub(super) fn git_folder(folder: &Path) -> Option<PathBuf> {
    let usual = folder.join(".git");
    if usual.metadata().ok()?.is_dir() {
        return Some(usual);
    }
    Some(folder.join(read(&usual)?.strip_prefix("gitdir:")?.trim()))
}

/// The `.git` file of the linked worktree whose index, logs or other state this path is.
pub(super) fn worktree_of(path: &Path) -> Option<PathBuf> {
    let own = path.ancestors().find(|own| {
        own.parent().is_some_and(|above| above.ends_with("worktrees")) && own.join("commondir").is_file()
    })?;
    Some(paths::follow(&own.join(read(&own.join("gitdir"))?.trim()))?.path)
}

fn read(file: &Path) -> Option<String> {
    let text = paths::read(&paths::follow(file).filter(|found| found.path.is_file())?.path).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}
