//! The paths, hosts and variables that an entry names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rugstop_clients::{BaseDirs, read_env_file, split_command};
use rugstop_contract::text::{is_among, words_of_name};
use rugstop_contract::{Invocation, Launch};
use rugstop_inspect::is_loopback;
use rugstop_inspect::packages::{Operand, Role, Word, calls, commands};
use rugstop_launch::sandbox::{Runtime, hosts_of_urls, is_harmless, is_proxy, usual_port, variable};
use rugstop_sandbox::HostRule;
use rugstop_store::files::real;

use super::own_code::OwnCode;
use super::{Reach, Start, program_of, project_of, runners, tidy};
use crate::launch::files::Files;
use crate::launch_text::{COMMAND_LINE, words_of};

/// A client gives these to every server, so they say nothing about one.
const OF_CLIENT: [&str; 2] = ["CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT"];
const PATH_NAMES: &str = "path file dir directory folder db database log output storage cache data store home";
const FOLDER_NAMES: &str = "root roots dir dirs directory directories folder folders allow allowed home";
/// A file under such a name is only read.
const INPUT_NAMES: &str = "config conf settings cert certs ca key credentials spec schema template executable env";
pub(super) const DATA_EXTENSIONS: &str = "db sqlite sqlite3 duckdb jsonl";
const HOST_NAMES: &str = "host hosts hostname server servers addr address endpoint domain brokers url uri";
/// What lies here is never changed for being named, even by root.
const SYSTEM: [&str; 9] = ["/bin", "/boot", "/etc", "/lib", "/lib64", "/nix", "/sbin", "/snap", "/usr"];
const MAX_VALUE_BYTES: usize = 16_384;

/// A value in an entry, with the flag or variable that it belongs to.
struct Setting {
    /// Empty for an argument that follows no flag.
    name: String,
    value: String,
    /// Where a relative path starts.
    folder: PathBuf,
}

/// Where a word of a command leads from the folder that it runs in.
pub(super) fn path_from(dirs: &BaseDirs, folder: &Path, text: &str) -> PathBuf {
    tidy(&Path::new(text).strip_prefix("~").map_or_else(|_| folder.join(text), |rest| dirs.home.join(rest)))
}

/// An entry's words and variables, taken apart.
pub(super) struct Entry<'a> {
    pub(super) dirs: &'a BaseDirs,
    pub(super) invocation: &'a Invocation,
    pub(super) words: Vec<String>,
    pub(super) cwd: PathBuf,
    /// Locked code runs in place of its runner, whose own words then name nothing.
    pub(super) is_locked: bool,
    variables: BTreeMap<String, Option<String>>,
    settings: Vec<Setting>,
    /// The files that its variables are loaded from.
    env_files: Vec<PathBuf>,
    /// What its runner or interpreter reads.
    inputs: Vec<PathBuf>,
    /// The client makes this folder for a plugin, among files that are otherwise protected.
    plugin_data: Option<PathBuf>,
}

impl<'a> Entry<'a> {
    /// `invocation` gives the values of its variables.
    pub(super) fn of(start: &Start<'a>, invocation: &'a Invocation, files: &Files, is_locked: bool) -> Self {
        let Start { group, target, .. } = *start;
        let written = split_command(target.invocation.clone().unwrap_or_default());
        let (variables, settings, env_files, inputs, plugin_data) = Default::default();
        let (dirs, words) = (&group.dirs, words_of(&written));
        let cwd = tidy(&dirs.cwd.join(written.cwd.clone().unwrap_or_default()));
        let mut entry =
            Self { dirs, invocation, words, cwd, is_locked, variables, settings, env_files, inputs, plugin_data };
        let mut names = Vec::from_iter(written.env.into_keys());
        names.extend(target.launch.iter().flat_map(|launch| launch.env.keys().cloned()));
        // A guard inherits its entry's variables among the client's own, and only the entry tells them apart.
        if let Some((own, launch)) = target.entry.as_ref().and_then(|own| Some((own, own.written()?))) {
            names.extend(own.resolve(launch, &mut |_| None).invocation.env.into_keys());
            names.extend(own.forwarded.iter().cloned());
            let expanded = |text: &str| {
                let alone = Launch { args: vec![text.to_owned()], ..Launch::default() };
                own.resolve(&alone, &mut |_| None).invocation.args.concat()
            };
            let root = own.project.as_ref().unwrap_or(&own.config.dirs.root);
            entry.inputs.extend(launch.env_file.iter().map(|file| tidy(&root.join(expanded(file)))));
            entry.plugin_data = Some(expanded("${CLAUDE_PLUGIN_DATA}").into()).filter(|path: &PathBuf| path.has_root());
            if let Some(folder) = &launch.cwd {
                entry.add_working_folder(&expanded(folder), &dirs.cwd);
            }
        } else if target.source == COMMAND_LINE {
            names.extend(OwnCode::of(start, files).variables(&target.name, &entry.words));
        } else if target.launch.as_ref().is_some_and(|launch| launch.cwd.is_some()) {
            entry.add_working_folder(".", &dirs.cwd);
        }
        entry.variables.extend(names.into_iter().map(|name| (name.clone(), variable(invocation, &name))));
        entry.read_line(files);
        let loaded = entry.env_files.iter().filter_map(|file| read_env_file(file)).flatten();
        let own = entry.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        for (name, value) in own.chain(loaded).filter(|(name, _)| !OF_CLIENT.contains(&name.as_str())) {
            entry.settings.push(Setting { name, value, folder: entry.cwd.clone() });
        }
        entry
    }

    pub(super) fn path(&self, folder: &Path, text: &str) -> PathBuf {
        path_from(self.dirs, folder, text)
    }

    /// Starting in the home folder is no wish to have all of it.
    fn add_working_folder(&mut self, text: &str, from: &Path) {
        let folder = self.path(from, text);
        if !real(&self.dirs.home).starts_with(real(&folder)) {
            self.settings.push(Setting { name: String::new(), value: ".".to_owned(), folder });
        }
    }

    fn read_line(&mut self, files: &Files) {
        let (words, mut folder) = (self.words.clone(), self.cwd.clone());
        for command in commands(&words) {
            match command.as_slice() {
                [first, next] if first.text == "cd" => {
                    let next = self.expanded(next.text);
                    self.add_working_folder(&next, &folder);
                    folder = self.path(&folder, &next);
                }
                [first, next] if matches!(first.text, "source" | ".") => {
                    let next = self.expanded(next.text);
                    self.env_files.push(self.path(&folder, &next));
                }
                _ => self.read_command(&command, &folder, files),
            }
        }
    }

    fn read_command(&mut self, command: &[Word], folder: &Path, files: &Files) {
        let mut code = Vec::from_iter(program_of(command));
        for call in calls(command) {
            code.extend([call.program].into_iter().chain(call.operand));
            for (role, word) in &call.values {
                let path = self.path(folder, word.text);
                match role {
                    Role::EnvFile => self.env_files.push(path),
                    Role::SettingsFile | Role::Requirements | Role::Preload => self.inputs.push(path),
                    Role::Folder | Role::Project => continue,
                    Role::Other if !(self.is_locked && call.takes == Operand::Package) => continue,
                    _ => {}
                }
                code.push(*word);
            }
        }
        let mut flag = String::new();
        for word in command {
            let (name, text) = (std::mem::take(&mut flag), self.expanded(word.text));
            let is_part = |part: &Word| {
                part.index == word.index && (word.offset..=word.offset + word.text.len()).contains(&part.offset)
            };
            let is_script = || files.scripts.iter().any(|(_, script)| tidy(script) == self.path(folder, &text));
            if code.iter().any(is_part) || is_script() {
                continue;
            }
            let is_name =
                |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
            let (name, value) = match text.split_once('=').filter(|(name, _)| is_name(name) && !text.contains("; ")) {
                Some((name, value)) if !value.contains('=') || value.contains("://") => (name.to_owned(), value),
                _ if text.starts_with('-') && is_name(&text) => (text.clone(), ""),
                _ if text.starts_with(['>', '<']) || text.starts_with("2>") => {
                    ("file".to_owned(), text.trim_start_matches('2').trim_start_matches(['>', '<']))
                }
                _ => (name, text.as_str()),
            };
            if value.is_empty() {
                flag = name;
            } else {
                self.settings.push(Setting { name, value: value.to_owned(), folder: folder.to_owned() });
            }
        }
    }

    /// Fills in `$NAME` and `${NAME}` as a shell would. The entry names such a variable too.
    fn expanded(&mut self, text: &str) -> String {
        let mut parts = text.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let rest = part.trim_start_matches('{');
            let end = rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(rest.len());
            let (name, rest) = rest.split_at(end);
            let value =
                if name == "PWD" { Some(self.cwd.display().to_string()) } else { variable(self.invocation, name) };
            let Some(value) = value else {
                expanded.extend(["$", part]);
                continue;
            };
            // Its value counts where it is used, as a part of this word.
            self.variables.entry(name.to_owned()).or_default();
            expanded += &value;
            expanded +=
                if part.starts_with('{') { rest.split_once('}').map_or(rest, |(_, after)| after) } else { rest };
        }
        expanded
    }

    pub(super) fn add_named(&self, reach: &mut Reach, runtime: &mut Runtime) {
        reach.variables.extend(self.variables.keys().cloned());
        // A server that could edit these could name more for its next start.
        reach.read_only.extend(self.env_files.iter().chain(&self.inputs).cloned());
        reach.read.extend(self.env_files.iter().chain(&self.inputs).cloned());
        for setting in &self.settings {
            let Setting { name, value, folder } = setting;
            let is_for_rugstop = is_proxy(name) || (self.is_locked && runners::is_setting(name));
            let is_usual = name == "PATH" || name == "SHELL" || (name == "HOME" && Path::new(value) == self.dirs.home);
            if value.len() > MAX_VALUE_BYTES || is_for_rugstop || is_usual {
                continue;
            }
            reach.hosts.extend(hosts_of_urls(value));
            reach.hosts.extend(self.bare_hosts(setting));
            if Launch::is_command_variable(name) {
                runtime.add_program(value.split(' ').next().unwrap_or(value));
            }
            for path in self.paths_in(name, value, folder) {
                self.add_path(name, path, reach, runtime);
            }
        }
    }

    fn paths_in(&self, name: &str, value: &str, folder: &Path) -> Vec<PathBuf> {
        if let Some(path) = self.path_of_url(value, folder) {
            return vec![path];
        }
        let is_anchored =
            |text: &str| text.starts_with(['/', '~']) || text.starts_with("./") || text.starts_with("../");
        let (whole, is_list) = (self.path(folder, value), value.contains([',', ':', ';', '=', '"']));
        if value.is_empty() || (value == "/" && !name.is_empty() && !says(name, FOLDER_NAMES)) {
            return Vec::new();
        } else if whole.exists() {
            return vec![whole];
        }
        let parts = value.split([',', ';', ' ', '=', '"', '\'', '[', ']']).filter(|part| !part.contains("://"));
        let parts = parts.flat_map(|part| part.split(':'));
        let is_path =
            |part: &&str| *part != "/" && (is_anchored(part) || (!part.is_empty() && says(name, FOLDER_NAMES)));
        let listed =
            Vec::from_iter(parts.filter(is_path).map(|part| self.path(folder, part)).filter(|one| one.exists()));
        let is_data = whole.extension().is_some_and(|one| is_among(DATA_EXTENSIONS, &one.to_string_lossy()));
        let is_named_so = says(name, PATH_NAMES) && (value.contains(['.', '/']) || says(name, FOLDER_NAMES));
        if is_list || !listed.is_empty() || !(is_anchored(value) || is_data || is_named_so) {
            return listed;
        }
        // The server may make it, and the folders above it. `/mcp` is a route.
        let missing = whole.ancestors().take_while(|above| !above.exists()).last();
        Vec::from_iter(missing.filter(|path| path.parent() != Some(Path::new("/"))).map(Path::to_owned))
    }

    fn path_of_url(&self, value: &str, folder: &Path) -> Option<PathBuf> {
        let (scheme, rest) = value.split_once(':')?;
        is_among("file sqlite sqlite3 duckdb", scheme.split('+').next()?).then_some(())?;
        let rest = rest.strip_prefix("//").unwrap_or(rest).split('?').next()?.replace("%20", " ");
        // For some libraries `sqlite:///name.db` is in the working folder.
        let has_folder = Path::new(&rest).parent().is_some_and(|above| above.parent().is_some() && above.is_dir());
        let rest = if has_folder || scheme == "file" { &rest } else { rest.trim_start_matches('/') };
        (!rest.is_empty() && !rest.contains(":memory:")).then(|| self.path(folder, rest))
    }

    fn add_path(&self, name: &str, path: PathBuf, reach: &mut Reach, runtime: &mut Runtime) {
        let is_users = project_of(self.dirs).into_iter().chain([&*self.dirs.home]).any(|own| path.starts_with(own));
        let is_under = |folders: &[&str]| !is_users && folders.iter().any(|folder| path.starts_with(folder));
        // A socket or a device takes a grant of its own.
        if is_under(&["/proc", "/sys"])
            || (path.exists() && !path.is_file() && !path.is_dir())
            || path == Path::new("/dev")
        {
            return;
        }
        let is_program =
            path.is_file() && path.extension().is_none() && runtime.find(&path.to_string_lossy()).is_some();
        if is_program {
            runtime.add_program(&path.to_string_lossy());
        } else if is_under(&SYSTEM)
            || (is_harmless(name) && name != "HOME")
            || (path.is_file() && says(name, INPUT_NAMES))
        {
            reach.read.insert(path);
        } else {
            reach.exempt.extend(self.plugin_data.iter().filter(|data| path.starts_with(data)).map(|_| path.clone()));
            reach.write.insert(path);
        }
    }

    /// Hosts without a scheme, as in `--host db.example --port 5432` or `host=db.example port=5432`.
    fn bare_hosts(&self, Setting { name, value, .. }: &Setting) -> Vec<HostRule> {
        let pairs = Vec::from_iter(value.split([' ', ';']).filter_map(|pair| pair.split_once('=')));
        let inner = |known: &str| pairs.iter().find(|(key, _)| says(key, known)).map(|(_, value)| *value);
        let upper = name.to_ascii_uppercase();
        let stem = HOST_NAMES.split(' ').find_map(|ending| upper.strip_suffix(&ending.to_ascii_uppercase()));
        let (places, port) = match (inner("host server"), value.split_once("@tcp("), stem) {
            _ if value.contains("://") => return Vec::new(),
            (Some(place), ..) => match place.trim_start_matches("tcp:").split_once(',') {
                Some((place, port)) => (place, port.parse().ok()),
                None => (
                    place,
                    inner("port").and_then(|port| port.parse().ok()).or(Some(5432).filter(|_| !value.contains(';'))),
                ),
            },
            (_, Some((_, rest)), _) => (rest.split(')').next().unwrap_or(rest), usual_port("mysql")),
            (_, _, Some(stem)) => {
                let beside = self.settings.iter().find(|other| other.name.eq_ignore_ascii_case(&format!("{stem}PORT")));
                let usual = || words_of_name(stem).find_map(|word| usual_port(&word));
                (value.as_str(), beside.and_then(|port| port.value.parse::<u16>().ok()).or_else(usual))
            }
            _ if value.contains(':') && (is_loopback(value) || value.contains('.')) => (value.as_str(), None),
            _ => return Vec::new(),
        };
        let rule_of = |place: &str| {
            let place = place.trim().split('/').next().filter(|place| !place.contains('*'))?;
            let rule: HostRule = place.parse().ok()?;
            match port.filter(|_| rule.port().is_none()) {
                Some(port) => HostRule::exact(place, Some(port)).ok(),
                // That is more likely where it listens, and would open every service of this machine.
                None if rule.port().is_none() && (is_loopback(place) || !place.contains('.')) => None,
                None => Some(rule),
            }
        };
        places.split(',').filter_map(rule_of).collect()
    }
}

/// Whether a flag's or a variable's name has one of these words.
fn says(name: &str, known: &str) -> bool {
    words_of_name(name).any(|word| is_among(known, &word))
}
