//! What git knows of a launch's files. Without git or a repository, nothing is tracked and nothing has changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rugstop_store::files::RealPath;

use super::helpers::git;

fn about(folder: &Path, args: &[&str], path: &Path) -> Option<String> {
    let path = path.to_string_lossy();
    git(folder, &[&["--literal-pathspecs"][..], args, &["--", &*path]].concat()).ok().filter(|said| !said.is_empty())
}

pub(crate) fn is_tracked(root: &Path, path: &Path) -> bool {
    // A tracked link says nothing about the file that it leads to.
    path.real().is_ok_and(|real| about(root, &["ls-files"], &real).is_some())
}

/// Every file that the folder's repository tracks. One question serves any number of files.
pub(super) fn tracked_files(root: &Path) -> BTreeSet<PathBuf> {
    files_in_repository(root, &["ls-files", "-z"]).unwrap_or_default()
}

/// Every tracked file that was added, edited or deleted since the revision.
pub(super) fn changed_files(root: &Path, revision: &str) -> BTreeSet<PathBuf> {
    files_in_repository(root, &["diff", "--name-only", "--no-ext-diff", "-z", revision, "--"]).unwrap_or_default()
}

fn files_in_repository(root: &Path, args: &[&str]) -> Option<BTreeSet<PathBuf>> {
    let top = Path::new(git(root, &["rev-parse", "--show-toplevel"]).ok()?.trim_end()).real().ok()?;
    Some(git(&top, args).ok()?.split_terminator('\0').map(|name| top.join(name)).collect())
}

pub(super) fn is_ignored(path: &Path) -> bool {
    let name = path.to_string_lossy();
    path.parent().is_some_and(|folder| git(folder, &["check-ignore", "--quiet", "--", &name]).is_ok())
}

/// The mode, hash and name of each tracked file in a folder.
pub(super) fn tracked_in(folder: &Path) -> Option<String> {
    about(folder.parent()?, &["ls-files", "--stage", "-z"], folder)
}

pub(super) fn last_commit(root: &Path, path: &Path) -> Option<String> {
    about(root, &["rev-list", "--max-count=1", "HEAD"], path).map(|commit| commit.trim().to_owned())
}

/// Whether a tracked file, or the one that it links to, was added, edited or deleted since the revision.
pub(super) fn has_changed(root: &Path, revision: &str, path: &Path) -> bool {
    let has_changed = |path: &Path| about(root, &["diff", "--name-only", "--no-ext-diff", revision], path).is_some();
    has_changed(path) || path.real().is_ok_and(|real| real != path && has_changed(&real))
}

/// A file's text in a revision. The empty revision is git's index.
pub(super) fn text_at(revision: &str, path: &Path) -> Option<String> {
    let object = format!("{revision}:./{}", path.file_name()?.to_string_lossy());
    git(path.parent()?, &["cat-file", "blob", &object]).ok()
}
