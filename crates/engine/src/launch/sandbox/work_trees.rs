//! The repository of a granted folder that git keeps elsewhere, as it does for a further work tree or a submodule.

use std::path::{Path, PathBuf};

use rugstop_store::files::{self, real};

use super::Reach;

/// Grants each like its folder, since in an ordinary checkout it would be a part of that.
pub(super) fn add_repositories(reach: &mut Reach) {
    let to_read = Vec::from_iter(reach.read.iter().filter_map(|folder| repository_of(folder)));
    let to_change = Vec::from_iter(reach.write.iter().filter_map(|folder| repository_of(folder)));
    reach.read.extend(to_read);
    for repository in to_change {
        // The sandbox knows hooks and settings only below such a name.
        let is_protected = repository.iter().any(|name| name.to_string_lossy().ends_with(".git"));
        if is_protected { &mut reach.write } else { &mut reach.read }.insert(repository);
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
