//! All that one server gets on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rugstop_clients::split_command;
use rugstop_contract::{Access, Invocation, Profile};
use rugstop_launch::sandbox::Runtime;
use rugstop_sandbox::{HostRule, Spec};

use super::named::Entry;
use super::protected::Protected;
use super::{Start, env_files, links, locate, opens_protected, own_code, project_of, runners, secret_files, worktrees};
use crate::launch::{self, files::Files};
use crate::targets::{ServerGroup, TargetServer};

/// The paths, hosts and variables that a confined server gets, beyond those that every program gets.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    /// Its own code and its runtimes, to read.
    pub code: BTreeSet<PathBuf>,
    pub hosts: BTreeSet<HostRule>,
    pub variables: BTreeSet<String>,
    /// What was granted on purpose, even if it is protected.
    pub(super) exempt: BTreeSet<PathBuf>,
    pub(super) hidden: BTreeSet<PathBuf>,
    pub(super) read_only: BTreeSet<PathBuf>,
    /// The env files that its own code loads.
    pub(super) env_files: BTreeSet<PathBuf>,
    /// Variables that stand in for settings files which it cannot read.
    pub(super) settings: BTreeMap<String, String>,
}

impl Reach {
    /// For showing it. Nothing is installed or started.
    pub fn of(group: &ServerGroup, target: &TargetServer, profile: &Profile) -> Self {
        let invocation = split_command(target.invocation.clone().unwrap_or_default());
        let is_locked = launch::approved_launch(group, target).is_some_and(|one| one.locked_package().is_some());
        Self::gather(&Start { group, target, installed: None }, &invocation, profile, is_locked)
    }

    pub(super) fn of_start(start: &Start, invocation: &Invocation, profile: &Profile) -> Self {
        Self::gather(start, invocation, profile, start.installed.is_some())
    }

    fn gather(start: &Start, invocation: &Invocation, profile: &Profile, is_locked: bool) -> Self {
        let Start { group, target, installed } = *start;
        let (mut reach, files) = (Self::default(), Files::of(group, target));
        let mut runtime = Runtime::of(invocation, &group.dirs.home, &group.dirs.root);
        let entry = Entry::of(start, invocation, &files, is_locked);
        entry.add_named(&mut reach, &mut runtime);
        let sources = own_code::add(start, &files, &entry, &mut reach, &mut runtime);
        runners::add(&entry, &files, &mut reach, &mut runtime);
        if let Some(installed) = installed {
            runtime.add_program(&installed.runtime.to_string_lossy());
            runtime.add(&installed.folder);
            reach.exempt.insert(installed.folder.clone());
        }
        if profile.runs_commands {
            runtime.add_all_programs();
        }
        env_files::open_own(group, &entry, &files, &mut reach);
        reach.apply(group, profile);
        links::add(&sources, &entry, &reach, &mut runtime);
        reach.code = runtime.into_paths();
        reach
    }

    fn apply(&mut self, group: &ServerGroup, Profile { project, allow, deny, .. }: &Profile) {
        let located = |grants: &BTreeSet<String>| {
            BTreeSet::from_iter(grants.iter().filter_map(|grant| locate(&group.dirs, grant)))
        };
        let rules = |hosts: &BTreeSet<String>| Vec::from_iter(hosts.iter().filter_map(|host| host.parse().ok()));
        let root = project_of(&group.dirs).map(Path::to_owned);
        self.read.extend(root.clone().filter(|_| *project == Access::Read));
        self.write.extend(root.filter(|_| *project == Access::Write));

        let (hidden, read_only) = (located(&deny.read), located(&deny.write));
        let is_within = |path: &Path, folders: &BTreeSet<PathBuf>| folders.iter().any(|one| path.starts_with(one));
        self.read.extend(self.write.extract_if(.., |path| is_within(path, &read_only)));
        self.read.retain(|path| !is_within(path, &hidden));
        self.write.retain(|path| !is_within(path, &hidden));
        self.exempt.retain(|path| !is_within(path, &hidden));
        self.hidden.extend(hidden);
        self.read_only.extend(read_only);
        let denied: Vec<HostRule> = rules(&deny.hosts);
        self.hosts.retain(|rule| !denied.iter().any(|one| one.covers(rule)));
        self.variables.retain(|name| !deny.env.contains(name));

        let (read, write) = (located(&allow.read), located(&allow.write));
        if opens_protected(group) {
            self.exempt.extend(read.union(&write).cloned());
        }
        self.read.extend(read);
        self.write.extend(write);
        worktrees::add_repositories(self);
        self.hosts.extend(rules(&allow.hosts));
        self.variables.extend(allow.env.iter().cloned());
    }

    /// The keys and private files that its entry names, and that it does not get without a grant.
    pub fn withheld(&self, group: &ServerGroup) -> Vec<PathBuf> {
        let protected = Protected::of(group);
        let is_withheld = |path: &&PathBuf| protected.hides(path) && !self.exempt.contains(*path);
        self.read.union(&self.write).filter(is_withheld).cloned().collect()
    }

    pub(super) fn to_spec(&self, group: &ServerGroup, cwd: &Path, home: PathBuf) -> Spec {
        let Protected { hidden, read_only, hidden_names, read_only_names } = Protected::of(group);
        let mut read = Vec::<PathBuf>::new();
        // The paths are sorted, so a folder comes just before what is in it. A link there may lead elsewhere.
        for path in self.read.union(&self.code) {
            let is_covered = read.last().is_some_and(|above| path.starts_with(above));
            if !is_covered || self.exempt.contains(path) || path.is_symlink() {
                read.push(path.clone());
            }
        }
        Spec {
            read,
            write: self.write.iter().cloned().collect(),
            hidden: hidden.into_iter().chain(self.hidden.iter().cloned()).collect(),
            secret_files: secret_files::find(cwd, self),
            hides_env_files: true,
            read_only: read_only.into_iter().chain(self.read_only.iter().cloned()).collect(),
            hidden_names,
            read_only_names,
            exempt: self.exempt.iter().cloned().collect(),
            home,
            hosts: self.hosts.iter().cloned().collect(),
            ..Spec::default()
        }
    }

    /// Its runner's settings, and the user's name for commits. Git's own settings can hold credentials.
    pub(super) fn added_variables(&self, group: &ServerGroup) -> BTreeMap<String, String> {
        let mut added = self.settings.clone();
        // A client may start its servers with next to no variables.
        added.extend(
            std::env::var_os("HOME").is_none().then(|| ("HOME".to_owned(), group.dirs.home.display().to_string())),
        );
        let is_for_git = |folder: &&PathBuf| folder.is_dir() && folder.ancestors().any(|one| one.join(".git").exists());
        let Some(folder) = self.write.iter().find(is_for_git) else { return added };
        let identity = launch::git(folder, &["config", "--get-regexp", r"^user\.(name|email)$"]).unwrap_or_default();
        // A repository's own setting comes last, and wins.
        let identity = BTreeMap::from_iter(identity.lines().filter_map(|line| line.split_once(' ')));
        for (index, (key, value)) in identity.into_iter().enumerate() {
            let part = key.trim_start_matches("user.").to_ascii_uppercase();
            for name in [format!("GIT_AUTHOR_{part}"), format!("GIT_COMMITTER_{part}")] {
                added.insert(name.clone(), std::env::var(name).unwrap_or_else(|_| value.to_owned()));
            }
            added.insert(format!("GIT_CONFIG_KEY_{index}"), key.to_owned());
            added.insert(format!("GIT_CONFIG_VALUE_{index}"), value.to_owned());
            added.insert("GIT_CONFIG_COUNT".to_owned(), (index + 1).to_string());
        }
        added.retain(|name, _| !self.variables.contains(name));
        added
    }
}
