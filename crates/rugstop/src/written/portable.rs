//! A launch as the lock holds it: with no secret, and no path that only this machine has.

use std::path::Path;

use rugstop_clients::{Entry, Places, Scope};
use rugstop_contract::Launch;
use rugstop_inspect::secrets::{REDACTED, redact_setting};

pub(crate) struct Portable<'a> {
    pub(crate) places: &'a Places,
    pub(crate) scope: Scope,
}

impl Portable<'_> {
    pub(crate) fn source(&self, entry: &Entry) -> String {
        let file = self.places.portable(&entry.config.path, self.scope);
        let project = entry.project.as_ref().map(|project| self.places.portable(project, Scope::User));
        project.map_or(file.clone(), |project| format!("{file}#{project}"))
    }

    pub(crate) fn launch(&self, written: &Launch) -> Launch {
        let mut launch = without_secrets(written);
        let single = [&mut launch.command, &mut launch.cwd, &mut launch.env_file].into_iter().flatten();
        for text in single.chain(&mut launch.args).chain(launch.env.values_mut().flatten()) {
            *text = self.text(text);
        }
        launch
    }

    pub(crate) fn text(&self, text: &str) -> String {
        let Places { root, home, .. } = self.places;
        let is_own_folder = self.scope == Scope::Project && !home.starts_with(root);
        replace_folder(
            &if is_own_folder { replace_folder(text, root, "<project>") } else { text.to_owned() },
            home,
            "~",
        )
    }
}

pub(crate) fn without_secrets(written: &Launch) -> Launch {
    let flags = std::iter::once("").chain(written.args.iter().map(|arg| if is_flag(arg) { arg } else { "" }));
    // On a command line, a URL stands where the command does.
    let plain = |text: &String| redact_setting("", &without_lone_user(text));
    Launch {
        command: written.command.as_ref().map(plain),
        args: flags.zip(&written.args).map(|(flag, arg)| redact_setting(flag, arg)).collect(),
        url: written.url.as_ref().map(plain),
        headers: written.headers.iter().map(|(name, value)| (name.clone(), redact_setting(name, value))).collect(),
        env: written
            .env
            .iter()
            .map(|(name, value)| (name.clone(), value.as_ref().map(|value| redact_setting(name, value))))
            .collect(),
        ..written.clone()
    }
}

/// A user without a password is a token.
fn without_lone_user(url: &str) -> String {
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    match authority.and_then(|authority| authority.rsplit_once('@')) {
        Some((user, _)) if !user.contains([':', '$', '{']) => {
            url.replacen(&format!("//{user}@"), &format!("//{REDACTED}@"), 1)
        }
        _ => url.to_owned(),
    }
}

/// One that the next word may be the value of. `--no-auth` takes none.
fn is_flag(word: &str) -> bool {
    word.eq_ignore_ascii_case("/c") || (word.starts_with('-') && !word.contains('=') && !word.starts_with("--no-"))
}

/// Replaces the folder where it is a whole path, or the start of one.
fn replace_folder(text: &str, folder: &Path, by: &str) -> String {
    let Some(folder) = folder.to_str().filter(|_| folder.parent().is_some()) else { return text.to_owned() };
    let is_in_name = |character: char| character.is_alphanumeric() || "._-".contains(character);
    let (mut replaced, mut from) = (String::new(), 0);
    for (start, _) in text.match_indices(folder) {
        if !text[..start].ends_with(is_in_name) && !text[start + folder.len()..].starts_with(is_in_name) {
            replaced.extend([&text[from..start], by]);
            from = start + folder.len();
        }
    }
    replaced + &text[from..]
}
