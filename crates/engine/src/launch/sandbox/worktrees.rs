//! The repository of a granted folder that git keeps elsewhere, as it does for a linked worktree or a submodule.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rugstop_store::files::{self, real};

use super::Reach;

/// Grants each like its folder, since in an ordinary checkout it would be a part of that.
pub(super) fn add_repositories(reach: &mut Reach) {
    let is_within = |path: &Path, denied: &BTreeSet<PathBuf>| denied.iter().any(|one| path.starts_with(real(one)));
    let folders = reach.read.union(&reach.write).filter(|folder| !is_within(&real(folder), &reach.hidden));
    let found = folders.filter_map(|folder| Some((repository_of(folder)?, reach.write.contains(folder))));
    for (repository, is_write) in Vec::from_iter(found.filter(|(one, _)| !is_within(one, &reach.hidden))) {
        // Only below such a name does the sandbox know the settings of its worktrees and submodules.
        let is_known = repository.iter().any(|name| name == ".bare" || name.to_string_lossy().ends_with(".git"));
        let may_change = is_write && is_known && !is_within(&repository, &reach.read_only);
        if may_change { &mut reach.write } else { &mut reach.read }.insert(repository);
    }
}

/// Anybody can write a `.git` file, so the repository must name the folder in turn.
fn repository_of(folder: &Path) -> Option<PathBuf> {
    let text_of = |path: PathBuf| path.is_file().then(|| files::read_text(&path).ok()).flatten();
    let own = real(&folder.join(text_of(folder.join(".git"))?.strip_prefix("gitdir:")?.trim()));
    let (repository, work_tree) = match text_of(own.join("gitdir")) {
        Some(mark) => {
            let repository = own.parent().filter(|above| above.ends_with("worktrees"))?.parent()?;
            (repository, own.join(mark.trim()).parent()?.to_owned())
        }
        None => {
            let settings = text_of(own.join("config"))?;
            (&*own, own.join(settings.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?))
        }
    };
    let is_its_own = real(&work_tree) == real(folder) && !own.starts_with(real(folder));
    (is_its_own && repository.join("HEAD").is_file()).then(|| repository.to_owned())
}
