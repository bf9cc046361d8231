//! Follows a launch through its runners, shells and tasks, to the local files that decide what it runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rugstop_clients::{Scope, split_command};
use rugstop_contract::{Invocation, Launch};
use rugstop_inspect::packages::{Call, Operand, Role, Tool, Word, calls, commands};
use rugstop_store::files::real;

use super::sandbox;
use super::scripts::{self, Script};
use super::settings::{self, Kind, SettingsFile};
use crate::launch_text::words_of;
use crate::targets::{ServerGroup, TargetServer};

/// Tasks can run each other in a circle.
const MAX_LINES: usize = 16;
/// Far more than an honest launch has. What names the rest is still pinned itself.
const MAX_FILES: usize = 1000;
const MAX_VALUE_BYTES: usize = 8192;
const PROJECT_MARKS: [&str; 4] = ["package.json", "node_modules", "pyproject.toml", "deno.json"];

/// The local files behind one launch.
#[derive(Default)]
pub(super) struct Files {
    /// Each by the name that the lock gives it.
    pub(super) scripts: Vec<(String, PathBuf)>,
    /// Each that a runner would read, whether or not it exists.
    pub(super) settings: Vec<SettingsFile>,
    /// Whether it obeys any such file. Started in the home folder, it may have none to read.
    pub(super) has_runner: bool,
    /// Whether its server has a sandbox profile, or will get one.
    pub(super) is_confined: bool,
    /// With its command split into words. A remote server has none.
    pub(super) invocation: Option<Invocation>,
}

struct Search<'a> {
    group: &'a ServerGroup,
    root: PathBuf,
    home: PathBuf,
    /// The launch's words as the lock has them, by what they expand to.
    written: BTreeMap<String, String>,
    /// The launch's own command line, and then those of its tasks, each with its working folder.
    lines: Vec<(Vec<String>, PathBuf)>,
    found: Files,
}

impl Files {
    pub(super) fn of(group: &ServerGroup, target: &TargetServer) -> Self {
        let (Ok(invocation), Some(launch), None) = (&target.invocation, &target.launch, target.remote()) else {
            return Self::default();
        };
        let folder = group.dirs.cwd.join(invocation.cwd.clone().unwrap_or_default());
        let split = split_command(invocation.clone());
        let mut search = Search {
            group,
            root: real(&group.dirs.root),
            home: real(&group.dirs.home),
            written: words_of(invocation).into_iter().zip(launch.words().cloned()).collect(),
            lines: vec![(words_of(&split), folder.clone())],
            found: Self::default(),
        };
        for place in 0..MAX_LINES {
            let Some((words, mut folder)) = search.lines.get(place).cloned() else { break };
            for command in commands(&words) {
                match command.as_slice() {
                    [first, next] if first.text == "cd" => folder = search.path(&folder, next.text),
                    _ => search.command(&command, folder.clone(), place == 0),
                }
            }
        }
        search.variables(target, &folder);
        Self { is_confined: sandbox::has_profile(group, &target.name), invocation: Some(split), ..search.found }
    }
}

impl Search<'_> {
    fn command(&mut self, command: &[Word], mut folder: PathBuf, is_own_line: bool) {
        let calls = calls(command);
        for call in &calls {
            let moved = call.value(Role::Folder).map(|word| self.path(&folder, word.text));
            let project = call.value(Role::Project).map(|word| self.path(&folder, word.text)).or(moved.clone());
            let project = project.unwrap_or_else(|| folder.clone());
            // npx takes its settings from `--prefix`, and stays where it is.
            folder = moved.filter(|_| (call.tool, call.takes) != (Tool::Npm, Operand::Package)).unwrap_or(folder);
            self.call(call, &folder, &project);
        }
        for (name, kind) in settings::of_other_runners(command) {
            self.in_project(&folder, name, &kind);
        }
        for Script { word, path } in scripts::of(command, &calls, &folder, &self.group.dirs.root) {
            let name = match self.written.get(&word) {
                _ if !is_own_line => self.name(&path),
                Some(written) => written.clone(),
                None => self.group.portable().text(&word),
            };
            self.script(name, path);
        }
    }

    fn call(&mut self, call: &Call, folder: &Path, project: &Path) {
        for (name, kind) in settings::of_runner(call) {
            self.in_project(project, name, &kind);
        }
        for (name, kind) in settings::named_by(call, folder) {
            self.settings(&self.path(folder, &name), kind);
        }
        for options in call.values_of(Role::NodeOptions) {
            self.scripts_in(options.text, folder);
        }
    }

    /// A guard gets no variables with its words, so they are read from the entry.
    fn variables(&mut self, target: &TargetServer, folder: &Path) {
        let Some((entry, written)) = target.entry.as_ref().and_then(|entry| Some((entry, entry.written()?))) else {
            return;
        };
        let args = Vec::from_iter(written.env_file.clone());
        if args.is_empty() && written.env.is_empty() {
            return;
        }
        let own = Launch { args, env: written.env.clone(), ..Launch::default() };
        let resolved = entry.resolve(&own, &mut |_| None).invocation;
        for file in &resolved.args {
            self.settings(&entry.project.as_ref().unwrap_or(&entry.config.dirs.root).join(file), Kind::Env);
        }
        for (name, value) in resolved.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            if let Some(kind) = settings::named_by_variable(name) {
                self.settings(&self.path(folder, value), kind);
            } else if settings::is_loader_variable(name) {
                self.scripts_in(value, folder);
            }
        }
    }

    /// Runners look upwards for their files. Those in the home folder and above it are the user's own.
    fn in_project(&mut self, folder: &Path, name: &str, kind: &Kind) {
        let folder = real(folder);
        let above: Vec<_> = folder.ancestors().take_while(|above| !self.home.starts_with(above)).collect();
        let package = || above.iter().position(|above| PROJECT_MARKS.iter().any(|mark| above.join(mark).exists()));
        let repository = above.iter().position(|above| above.join(".git").exists());
        let top = repository.or_else(package).max(above.iter().position(|above| *above == self.root));
        self.found.has_runner = true;
        for above in above.iter().take(top.unwrap_or_default() + 1) {
            self.settings(&above.join(name), kind.clone());
        }
    }

    fn settings(&mut self, path: &Path, kind: Kind) {
        self.found.has_runner = true;
        let (folder, name) = (real(path.parent().unwrap_or(path)), self.name(path));
        let known = &self.found.settings;
        if known.len() >= MAX_FILES || known.iter().any(|file| file.name == name && file.kind == kind) {
            return;
        }
        let (file, values) = SettingsFile::read(name, folder.join(path.file_name().unwrap_or_default()), kind);
        for (key, value) in values.into_iter().filter(|(_, value)| value.len() <= MAX_VALUE_BYTES) {
            if settings::is_task(&key) {
                self.lines.push((vec!["sh".to_owned(), "-c".to_owned(), value], folder.clone()));
            } else {
                self.scripts_in(&value, &folder);
            }
        }
        self.found.settings.push(file);
    }

    /// Those that a setting loads, as in `--require ./hook.js`.
    fn scripts_in(&mut self, value: &str, folder: &Path) {
        for path in scripts::named_in(value, folder) {
            self.script(self.name(&path), path);
        }
    }

    fn script(&mut self, name: String, path: PathBuf) {
        if self.found.scripts.iter().all(|(_, known)| real(known) != real(&path)) {
            self.found.scripts.push((name, path));
        }
    }

    fn path(&self, folder: &Path, word: &str) -> PathBuf {
        word.strip_prefix("~/").map_or_else(|| folder.join(word), |rest| self.home.join(rest))
    }

    /// The same on every machine: from the project's folder within its repository, or else from `~`.
    fn name(&self, path: &Path) -> String {
        let path = real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default());
        let own = || self.root.ancestors().take_while(|above| !self.home.starts_with(above));
        let top = own().position(|above| above.join(".git").exists()).unwrap_or_default();
        let relative = |(steps, above): (usize, &Path)| {
            Some("../".repeat(steps) + &path.strip_prefix(above).ok()?.to_string_lossy().replace('\\', "/"))
        };
        let in_project = own().take(top + 1).enumerate().find_map(relative);
        in_project.filter(|_| self.group.scope == Scope::Project).unwrap_or_else(|| {
            let path = path.strip_prefix(&self.home).map_or(path.clone(), |rest| self.group.dirs.home.join(rest));
            self.group.dirs.portable(&path, Scope::User)
        })
    }
}
