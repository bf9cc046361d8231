//! Turns the table's paths into files on this machine.

use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::table::{CLIENTS, SETTINGS};

const APP: [&str; 3] = ["~/.config", "~/Library/Application Support", "~/AppData/Roaming"];
const CODE: [&str; 3] = ["Code/User", "Code - Insiders/User", "VSCodium/User"];

/// Whether a config belongs to one project or to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Project,
    User,
}

/// The folders that the paths of config files start from.
#[derive(Clone, Debug)]
pub struct BaseDirs {
    pub home: PathBuf,
    /// The project's folder.
    pub root: PathBuf,
    pub cwd: PathBuf,
}

pub(crate) fn scope_of(path: &str) -> Scope {
    if path.starts_with("./") { Scope::Project } else { Scope::User }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| Pattern::escape(&value))
}

impl BaseDirs {
    /// The glob patterns that a path stands for. Every system's folders count: under WSL, or in a copied home
    /// folder, another system's are in use.
    pub(crate) fn patterns(&self, path: &str) -> Vec<String> {
        let under = |folder: &Path, rest: &str| vec![format!("{}/{rest}", Pattern::escape(&folder.to_string_lossy()))];
        let all = |bases: Vec<String>, rest: &str| {
            bases.iter().flat_map(|base| self.patterns(&format!("{base}/{rest}"))).collect()
        };
        if let Some(relocatable) = path.strip_prefix('$') {
            let mut parts = relocatable.split('|');
            let base = parts.next().and_then(variable);
            let default = parts.next().filter(|default| !default.is_empty()).map(str::to_owned);
            let rest = parts.next().unwrap_or_default();
            return base.or(default).map(|base| self.patterns(&(base + rest))).unwrap_or_default();
        }
        match path.split_once('/').unwrap_or_default() {
            ("~", rest) => under(&self.home, rest),
            (".", rest) => under(&self.root, rest),
            ("APP", rest) => all(
                ["XDG_CONFIG_HOME", "APPDATA"].into_iter().filter_map(variable).chain(APP.map(Into::into)).collect(),
                rest,
            ),
            ("LOCAL", rest) => {
                all(variable("LOCALAPPDATA").into_iter().chain(["~/AppData/Local".into()]).collect(), rest)
            }
            ("CODE", rest) => all(CODE.map(|folder| format!("APP/{folder}")).into(), rest),
            _ => vec![path.to_owned()],
        }
    }

    /// The one file that a path without `*` stands for, from `~`, `.` or a variable with a default.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        if let Some(relocatable) = path.strip_prefix('$') {
            let [name, default, rest] = Vec::from_iter(relocatable.split('|'))[..] else { return path.into() };
            let base = std::env::var(name).ok().filter(|value| !value.is_empty());
            return self.path(&format!("{}{rest}", base.as_deref().unwrap_or(default)));
        }
        match path.split_once('/') {
            Some(("~", rest)) => self.home.join(rest),
            Some((".", rest)) => self.root.join(rest),
            _ => path.into(),
        }
    }

    /// Glob patterns for each file or folder that decides what a client starts or permits, whether or not it exists.
    /// Those of a project start with `./`. A folder stands for all that is in it.
    pub fn settings_patterns(&self) -> Vec<String> {
        let paths = CLIENTS.iter().flat_map(|client| client.files).chain(SETTINGS);
        let patterns = |path: &&str| match scope_of(path) {
            Scope::Project => vec![(*path).to_owned()],
            Scope::User => self.patterns(path),
        };
        paths.flat_map(patterns).collect()
    }

    /// The existing files that a path stands for. Of a plugin's cached versions, only the newest counts.
    pub(crate) fn find(&self, path: &str) -> Vec<PathBuf> {
        let found = self.patterns(path).into_iter().filter_map(|pattern| glob::glob(&pattern).ok()).flatten().flatten();
        found
            .filter(|path| plugin_root(path).is_none_or(|root| newest_sibling(root).as_deref() == Some(root)))
            .collect()
    }

    /// The path in a form that is the same on every machine: relative to the project or `~`, with `*` for a plugin's
    /// version.
    pub fn portable(&self, path: &Path, scope: Scope) -> String {
        let path = match plugin_root(path) {
            Some(root) => root.with_file_name("*").join(path.strip_prefix(root).unwrap_or(path)),
            None => path.to_owned(),
        };
        let in_project = path.strip_prefix(&self.root).ok().filter(|_| scope == Scope::Project).map(Path::to_owned);
        let short = in_project.or_else(|| Some(Path::new("~").join(path.strip_prefix(&self.home).ok()?)));
        short.unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// Finds the file on this machine for a result of [`BaseDirs::portable`].
    pub fn locate(&self, portable: &str) -> Option<PathBuf> {
        let is_anchored = portable.starts_with("~/") || Path::new(portable).is_absolute();
        let pattern = Pattern::escape(portable).replace("[*]", "*");
        self.find(&if is_anchored { pattern } else { format!("./{pattern}") }).pop()
    }
}

/// `…/plugins/cache/MARKETPLACE/PLUGIN/VERSION`
pub(crate) fn plugin_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.ancestors().nth(3).is_some_and(|cache| cache.ends_with("plugins/cache")))
}

fn newest_sibling(folder: &Path) -> Option<PathBuf> {
    let siblings = folder.parent()?.read_dir().ok()?.flatten().map(|entry| entry.path());
    let in_use = siblings.filter(|path| path.is_dir() && !path.join(".orphaned_at").exists());
    in_use.max_by_key(|path| (path.metadata().and_then(|file| file.modified()).ok(), path.clone()))
}
