//! Puts the guard into clients' configs and takes it out, one file at a time.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rugstop_clients::{Config, Edit, Entry, Scope, Server, Wrapper};
use rugstop_contract::Invocation;
use rugstop_store::edits::Edits;
use rugstop_store::files::RealPath;
use rugstop_store::{Folders, Original};

use crate::targets::{Group, Target};
use crate::terminal;

/// What some clients replace by the project's folder. The guard reads it as `.` if they do not.
pub(crate) const WORKSPACE_FOLDER: &str = "${workspaceFolder}/";

/// What decides where rugstop's own files are. The first three are ones that a user sets.
const FOLDER_VARIABLES: [&str; 7] =
    ["RUGSTOP_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"];

/// Parts of the paths at which npx, uvx, `pipx run`, `pnpm dlx` and bunx keep what they run once.
const RUNNERS_CACHES: [&str; 9] = [
    "/_npx/",
    "/archive-v0/",
    "cache/pipx/",
    "/caches/pipx/",
    "/pipx/.cache/",
    "/pipx/cache/",
    "/pnpm/dlx/",
    "/pnpm-cache/dlx/",
    "/bunx-",
];

/// An edit to one file that is ready to be made.
pub(crate) struct Change {
    pub(crate) original: Original,
    pub(crate) text: String,
    pub(crate) edits: Edits,
    /// What it concerns, for people.
    pub(crate) subjects: Vec<String>,
    /// The file was rugstop's own, and goes.
    pub(crate) removes_file: bool,
}

impl Change {
    pub(crate) fn of(folders: &Folders, path: &Path) -> Result<Self> {
        let original = Original::read(path)?;
        Ok(Self {
            text: original.text.clone(),
            original,
            edits: Edits::of(folders, path)?,
            subjects: Vec::new(),
            removes_file: false,
        })
    }

    pub(crate) fn apply(&self, folders: &Folders) -> Result<()> {
        self.edits.apply(folders, &self.original, &self.text)?;
        if self.removes_file {
            rugstop_store::files::remove_if_present(&self.original.path)?;
            // It fails if the folder holds anything else.
            self.original.path.parent().map(std::fs::remove_dir);
        }
        Ok(())
    }
}

pub(crate) fn can_wrap(target: &Target) -> bool {
    target.entry.as_ref().is_some_and(|entry| entry.wrapper.is_none()) && why_not(target).is_none()
}

pub(crate) fn why_not(target: &Target) -> Option<String> {
    let entry = target.entry.as_ref().filter(|entry| entry.wrapper.is_none())?;
    match &entry.server {
        _ if entry.is_disabled => Some("it is disabled".to_owned()),
        Server::Remote(_, access) if access.has_helper => {
            Some("its headers come from a shell command, which rugstop does not run".to_owned())
        }
        Server::Remote(_, access) if let Some(name) = &access.out_of_reach => {
            Some(format!("only the client can fill in its header {name}, and a guard would go without"))
        }
        Server::Remote(written, _) if let Some(name) = written.env.keys().find(|name| steers_a_process(name)) => {
            Some(format!("its variable {name} does nothing for a remote server, and would apply to the guard"))
        }
        Server::Remote(..)
            if target.remote().is_some_and(|remote| {
                remote.url.split_once("://").is_some_and(|(scheme, _)| !scheme.to_lowercase().starts_with("http"))
            }) =>
        {
            Some("its transport is neither stdio nor HTTP".to_owned())
        }
        Server::BuiltIn => Some(format!("it is built into {}", entry.config.client.name)),
        Server::Invalid(reason) => Some(reason.clone()),
        Server::Stdio(_) | Server::Remote(..) => {
            entry.config.is_managed().then(|| "an administrator's file starts it".to_owned())
        }
    }
}

fn steers_a_process(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    name == "PATH" || ["LD_", "DYLD_", "GCONV_", "RUGSTOP_"].iter().any(|start| name.starts_with(start))
}

/// Whether a client finds this program with the target's variables.
pub(crate) fn is_installed_for(target: &Target, program: &str) -> bool {
    let env = target.invocation.as_ref().map(|run| run.env.clone()).unwrap_or_default();
    rugstop_wire::is_installed(&Invocation { program: program.to_owned(), env, ..Invocation::default() })
}

/// The change to each file that has one of these targets, or why it is left alone.
pub(crate) fn wrap<'a>(group: &Group, targets: impl Iterator<Item = &'a Target>) -> Vec<Result<Change>> {
    by_config(targets, |config, targets| {
        let mut change = Change::of(&group.project.folders, &config.path)?;
        let mut wrappers = BTreeMap::new();
        for (target, entry) in targets {
            wrappers.insert(entry.label(), wrapper(group, target, entry)?);
        }
        change.text = config.edit(&change.text, |entry| wrap_as(&wrappers, entry))?;
        change.subjects = wrappers.into_keys().collect();
        change.edits.wrapped.extend(change.subjects.iter().cloned());
        Ok(change)
    })
}

pub(crate) fn unwrap<'a>(group: &Group, targets: impl Iterator<Item = &'a Target>) -> Vec<Result<Change>> {
    let folders = &group.project.folders;
    by_config(targets, |config, targets| {
        let mut change = Change::of(folders, &config.path)?;
        let wrappers = targets.iter().filter_map(|(_, entry)| Some((entry.label(), entry.wrapper.clone()?))).collect();
        // Where nothing was edited since, the copy also has what the wrapped form cannot show, such as `args: null`.
        let is_origin = |backup: &String| {
            config
                .edit(backup, |entry| wrap_as(&wrappers, entry))
                .is_ok_and(|text| text == change.text && text != *backup)
        };
        let is_chosen = |entry: &Entry| entry.wrapper.is_some() && wrappers.contains_key(&entry.label());
        let unwrapped = config.edit(&change.text, |entry| is_chosen(entry).then_some(Edit::Unwrap))?;
        let is_as_wrapped = |backup: &String| config.parse(backup).is_ok_and(|entries| !entries.iter().any(is_chosen));
        change.text = change.edits.backup(folders).filter(is_origin).filter(is_as_wrapped).unwrap_or(unwrapped);
        change.subjects = wrappers.into_keys().collect();
        change.edits.wrapped.retain(|label| targets.iter().all(|(_, entry)| entry.label() != *label));
        Ok(change)
    })
}

pub(crate) fn by_config<'a>(
    targets: impl Iterator<Item = &'a Target>,
    change: impl Fn(&Arc<Config>, &[(&'a Target, &'a Entry)]) -> Result<Change>,
) -> Vec<Result<Change>> {
    let mut pairs: Vec<_> = targets.filter_map(|target| Some((target, target.entry.as_ref()?))).collect();
    pairs.sort_by_key(|(_, entry)| &entry.config.path);
    let files = pairs.chunk_by(|(_, one), (_, other)| one.config.path == other.config.path);
    files.map(|pairs| change(&pairs[0].1.config, pairs)).collect()
}

fn wrap_as(wrappers: &BTreeMap<String, Wrapper>, entry: &Entry) -> Option<Edit> {
    wrappers.get(&entry.label()).filter(|_| entry.wrapper.is_none()).cloned().map(Edit::Wrap)
}

fn wrapper(group: &Group, target: &Target, entry: &Entry) -> Result<Wrapper> {
    let own = own_path()?.to_string_lossy().to_lowercase().replace('\\', "/");
    ensure!(
        !RUNNERS_CACHES.iter().any(|cache| own.contains(cache)),
        "nothing was wrapped: this copy is in the cache of npx, uvx or the like, where a client would not find it later; \
         install rugstop with `npm install --global`, `uv tool install` or `pipx install`"
    );
    let (config, lock) = (&entry.config, &group.project.lock_path);
    let sets = |name: &str| target.invocation.as_ref().is_ok_and(|run| run.env.contains_key(name));
    let moves_folders = FOLDER_VARIABLES.into_iter().any(sets);
    let hides_guard = sets("PATH") && !is_installed_for(target, "rugstop");
    let portable = portable_paths(group, target, entry).filter(|_| !moves_folders && !hides_guard);
    if portable.is_none() && group.scope == Scope::Project {
        let why = "since its variables or its place would keep the guard from finding its files";
        terminal::warn(&format!("{}: its entry gets this machine's paths, {why}", entry.name));
    }
    // A desktop client does not have the variables of the user's shell either.
    let is_moved = || FOLDER_VARIABLES[..3].iter().any(|name| std::env::var_os(name).is_some());
    let Folders { home, config: settings, state } = &group.project.folders;
    let folders = [Path::new("--folders"), home, settings, state].map(|word| word.display().to_string());
    let folders = folders.into_iter().filter(|_| moves_folders || (group.scope == Scope::User && is_moved()));
    let [program, lock, path] = match portable {
        Some([lock, path]) => ["rugstop".to_owned(), lock, path],
        // A desktop client has a short PATH, and starts its servers anywhere.
        None => [&own_path()?, lock, &config.path].map(|path| path.display().to_string()),
    };
    // Such a name would be taken for a flag.
    let name = if entry.name.starts_with('-') {
        vec![format!("--name={}", entry.name)]
    } else {
        vec!["--name".into(), entry.name.clone()]
    };
    let project = entry.project.iter().flat_map(|project| ["--project".to_owned(), project.display().to_string()]);
    let words = [program, "run".into()].into_iter().chain(name).chain(["--lock".into(), lock, "--config".into(), path]);
    Ok(Wrapper(words.chain(project).chain(folders).chain(target.remote().is_none().then(|| "--".into())).collect()))
}

/// The lock and the config as every clone of the project would write them, if the guard can find them from there.
fn portable_paths(group: &Group, target: &Target, entry: &Entry) -> Option<[String; 2]> {
    let (config, root) = (&entry.config, &entry.config.places.root);
    let knows_folder = matches!(config.client.id, "cursor" | "vscode" | "roo-code");
    let cwd = target.invocation.as_ref().ok()?.cwd.as_ref()?;
    let starts_inside =
        entry.written()?.cwd.is_none() || cwd.real().map_or(cwd.is_relative(), |cwd| cwd.starts_with(root));
    (group.scope == Scope::Project && (knows_folder || starts_inside)).then_some(())?;
    let relative = |path: &Path| {
        let (up, base) = root.ancestors().enumerate().find(|(_, base)| path.starts_with(base))?;
        (up == 0 || base == group.places.root).then_some(())?;
        let rest = path.strip_prefix(base).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
        Some(format!("{}{}{rest}", if knows_folder { WORKSPACE_FOLDER } else { "" }, "../".repeat(up)))
    };
    Some([relative(&group.project.lock_path)?, relative(&config.path)?])
}

/// The path on PATH, if that is this program: a package manager keeps that one across upgrades.
fn own_path() -> Result<std::path::PathBuf> {
    let own = std::env::current_exe().context("cannot find rugstop's own path")?;
    let name = own.file_name().unwrap_or_default();
    let mut on_path =
        std::env::var_os("PATH").into_iter().flat_map(|all| std::env::split_paths(&all).collect::<Vec<_>>());
    let linked = on_path.find(|folder| folder.is_absolute() && folder.join(name).real().is_ok_and(|real| real == own));
    Ok(linked.map_or_else(|| own.clone(), |folder| folder.join(name)))
}
