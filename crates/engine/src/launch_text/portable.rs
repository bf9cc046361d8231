//! A launch as the lock holds it: with no secret, and no path that only this machine has.

use std::path::Path;

use rugstop_clients::{BaseDirs, Entry, Scope};
use rugstop_contract::{Launch, text};
pub(crate) use rugstop_inspect::secrets::redact_launch as without_secrets;

/// Replaces this machine's folders by `<project>` and `~`, so that a lock reads the same everywhere.
pub(crate) struct Portable<'a> {
    pub(crate) dirs: &'a BaseDirs,
    pub(crate) scope: Scope,
}

impl Portable<'_> {
    pub(crate) fn source(&self, entry: &Entry) -> String {
        let file = self.dirs.portable(&entry.config.path, self.scope);
        let project = entry.project.as_ref().map(|project| self.dirs.portable(project, Scope::User));
        project.map_or(file.clone(), |project| format!("{file}#{project}"))
    }

    pub(crate) fn launch(&self, written: &Launch) -> Launch {
        let mut launch = without_secrets(written);
        let single = [&mut launch.command, &mut launch.cwd, &mut launch.env_file].into_iter().flatten();
        for text in single.chain(&mut launch.args).chain(launch.env.values_mut().flatten()) {
            *text = self.text(text);
        }
        // Reading the lock does this too, to the paths as they are now.
        without_secrets(&launch)
    }

    pub(crate) fn text(&self, text: &str) -> String {
        let BaseDirs { root, home, .. } = self.dirs;
        let is_own_folder = self.scope == Scope::Project && !home.starts_with(root);
        let text = if is_own_folder { replace_folder(text, root, "<project>") } else { text.to_owned() };
        replace_folder(&text, home, "~")
    }
}

/// Replaces the folder where it is a whole path, or the start of one.
fn replace_folder(text: &str, folder: &Path, by: &str) -> String {
    let Some(folder) = folder.to_str().filter(|_| folder.parent().is_some()) else { return text.to_owned() };
    let is_in_name = |character: char| character.is_alphanumeric() || "._-".contains(character);
    let places = text.match_indices(folder).map(|(start, _)| start..start + folder.len());
    let whole = places.filter(|at| !text[..at.start].ends_with(is_in_name) && !text[at.end..].starts_with(is_in_name));
    text::replace_ranges(text, whole, by).into_owned()
}
