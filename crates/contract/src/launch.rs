//! How a config starts a server, as written there and without its secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::record::sparse;
use crate::text::REDACTED;
use crate::{Definition, Digest, Identity};

/// How a config starts or reaches a server, as it is written there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Launch {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub identity: Option<Identity>,
    /// `None` unsets a variable.
    pub env: BTreeMap<String, Option<String>>,
    /// The hosts in values that are hidden as a whole, such as a database's DSN.
    pub hosts: BTreeSet<String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    /// The digest of each local script, by the word that names it.
    pub scripts: BTreeMap<String, String>,
    pub code: LocalCode,
    /// The digest of each container image that is named by a tag.
    pub images: BTreeMap<String, String>,
    /// `None` if its command obeys no file of a project, or if it was pinned without them.
    pub runner_settings: Option<RunnerSettings>,
    pub package: Option<Package>,
    /// How the entry named the package at the last upgrade, if not as `args` do. It tells a later edit from that one.
    pub entry_spec: Option<String>,
}

/// By script, the digests of the other files that belong to it, each by its path from the script's folder.
pub type LocalCode = BTreeMap<String, BTreeMap<String, String>>;

/// By file, the settings that can make a runner or an interpreter run other code or use another registry.
pub type RunnerSettings = BTreeMap<String, BTreeMap<String, String>>;

/// The package that a runner such as `npx` or `uvx` starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Only where it is the same on every system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub integrity: Option<String>,
    /// The installed version of each direct dependency, for a package that is not `locked`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<String, String>,
    /// The digest of the record that holds the version and hash of the package and of all its dependencies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locked: Option<Digest>,
    /// The names of the locked packages that run a script when they are installed.
    #[serde(default, rename = "installScripts", skip_serializing_if = "Vec::is_empty")]
    pub install_scripts: Vec<String>,
}

impl Launch {
    /// The field of a change in the runner's settings.
    pub const RUNNER_SETTINGS: &'static str = "runnerSettings";
    /// The field of a change that is only a file which the lock does not hold yet.
    pub const UNPINNED: &'static str = "unpinned";
    /// The field of a change in the image that a tag names.
    pub const IMAGES: &'static str = "images";
    /// Stands in `code` for the files that are past the limit.
    pub const FURTHER_FILES: &'static str = "*";
    /// Is in `code` if a confined script loads env files. Its sandbox then opens them, so that takes an approval.
    pub const ENV_FILES: &'static str = "*env";
    /// Stands in `code` for a project that is started by a command's name, if that has [`Self::ENV_FILES`].
    pub const PROJECT: &'static str = "*project";

    pub(crate) fn of(definition: &Value) -> Self {
        Self::deserialize(definition).unwrap_or_default()
    }

    pub fn definition(&self) -> Definition {
        let all = json!(self);
        let mut members = sparse(all.as_object().into_iter().flatten().map(|(key, value)| (&**key, value.clone())));
        // An empty map is kept: it records that there were no settings, so that new ones count as a change.
        members.extend(self.runner_settings.as_ref().map(|all| (Self::RUNNER_SETTINGS.to_owned(), json!(all))));
        Definition::stored(members.into())
    }

    /// Its package, if that has a record.
    pub fn locked_package(&self) -> Option<&Package> {
        self.package.as_ref().filter(|package| package.locked.is_some())
    }

    /// Whether a variable's name says that its value is a command that the server runs.
    pub fn is_command_variable(name: &str) -> bool {
        ["CMD", "COMMAND", "HELPER", "ASKPASS"].iter().any(|ending| name.to_ascii_uppercase().ends_with(ending))
    }

    /// Splits an argument that holds a command, as in `--token-cmd COMMAND` or `--token-cmd=COMMAND`. Returns the name,
    /// what stands before the command in this argument, and the command.
    pub fn command_in<'a>(previous: &'a str, arg: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
        let names_command = |name: &str| !name.contains([' ', '=']) && Self::is_command_variable(name);
        if previous.starts_with('-') && names_command(previous) {
            return Some((previous, "", arg));
        }
        let (name, command) = arg.split_once('=').filter(|(name, _)| names_command(name))?;
        Some((name, &arg[..=name.len()], command))
    }

    /// The commands in its variables and arguments, each with the name of its variable or flag.
    pub fn commands(&self) -> Vec<(&str, &str)> {
        let variables = self.env.iter().filter(|(name, _)| Self::is_command_variable(name));
        let variables = variables.filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)));
        let previous = std::iter::once("").chain(self.args.iter().map(String::as_str));
        let flags = previous.zip(&self.args).filter_map(|(previous, arg)| Self::command_in(previous, arg));
        variables.chain(flags.map(|(name, _, command)| (name, command))).collect()
    }

    /// This launch with each command redacted that `pinned` has redacted. An earlier release took a command that
    /// fetches a secret for the secret itself.
    pub fn redacted_like(&self, pinned: &Self) -> Self {
        let mut launch = self.clone();
        for (name, value) in launch.env.iter_mut().filter_map(|(name, value)| Some((name, value.as_mut()?))) {
            if Self::is_command_variable(name) && pinned.env.get(name).and_then(Option::as_deref) == Some(REDACTED) {
                REDACTED.clone_into(value);
            }
        }
        let mut previous = "";
        for (arg, old) in launch.args.iter_mut().zip(&pinned.args) {
            if let Some((_, before, REDACTED)) = Self::command_in(previous, old)
                && arg.starts_with(before)
            {
                arg.clone_from(old);
            }
            previous = old;
        }
        launch
    }

    /// The summary of the change that a command is to a launch that was pinned without it.
    pub fn unpinned_command(name: &str) -> String {
        format!("the lock does not hold the command in {name} yet")
    }

    /// The `hosts` on one line.
    pub(crate) fn host_list(&self) -> String {
        Vec::from_iter(self.hosts.iter().map(String::as_str)).join(", ")
    }

    /// The summary of the change that an edit to this script is.
    pub fn edit_of(script: &str) -> String {
        format!("the script {script} was edited")
    }

    /// The summary of a change to one of a script's files in `code`. `how` is "edited" or "added".
    pub fn change_of_file(script: &str, file: &str, how: &str) -> String {
        if file == Self::FURTHER_FILES {
            return format!("the package of {script} now has more files than rugstop pins");
        } else if file == Self::ENV_FILES {
            let script = if script == Self::PROJECT { "the project that it runs" } else { script };
            return format!("{script} now loads env files, which its sandbox would let it read");
        }
        let mut parts: Vec<_> = script.split(['/', '\\']).collect();
        parts.pop();
        for part in file.split('/') {
            let is_folder = |last: &mut &str| !matches!(*last, "" | "." | ".." | "~") && !last.contains('$');
            if part != ".." || parts.pop_if(is_folder).is_none() {
                parts.push(part);
            }
        }
        format!("the file {} was {how}", parts.join("/"))
    }

    /// The summary of the change that a file's settings are to a launch that was pinned without any.
    pub fn unpinned_settings(file: &str) -> String {
        format!("the lock does not hold the settings in {file} yet")
    }

    /// The command and its arguments, or the URL of a remote server.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        self.command.as_ref().or(self.url.as_ref()).into_iter().chain(&self.args)
    }

    /// The command or the URL on one line. Quotes show where a word with spaces ends.
    pub fn line(&self) -> String {
        let quoted = |word: &String| {
            let is_plain = !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || c == '"');
            if is_plain { word.clone() } else { json!(word).to_string() }
        };
        Vec::from_iter(self.command.iter().chain(&self.args).chain(&self.url).map(quoted)).join(" ")
    }

    /// Whether two configs mean one server, though each client has its own way to write a variable.
    pub fn is_same_server(&self, other: &Self) -> bool {
        let spelled = |launch: &Self| {
            let cwd = launch.cwd.as_deref().filter(|cwd| !matches!(*cwd, "." | "${workspaceFolder}"));
            let text = json!([launch.line(), launch.env, launch.headers, cwd]).to_string();
            text.replace("{env:", "{").replace("{{ secrets.", "{").replace(" }}", "}").replace(['$', '{', '}'], "")
        };
        spelled(self) == spelled(other)
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.line())?;
        self.headers.iter().try_for_each(|(name, value)| write!(out, "\n{name}: {value}"))?;
        if let Some(identity) = &self.identity {
            write!(out, "\npinned to {identity}")?;
        }
        if !self.hosts.is_empty() {
            write!(out, "\nits secrets are for {}", self.host_list())?;
        }
        if let Some(Package { name, version, install_scripts, .. }) = self.locked_package() {
            write!(out, "\nlocked to {name} {version}")?;
            if !install_scripts.is_empty() {
                write!(out, "\nruns the install scripts of {}", install_scripts.join(", "))?;
            }
        }
        if let Some(cwd) = &self.cwd {
            write!(out, "\nin {cwd}")?;
        }
        if let Some(file) = &self.env_file {
            write!(out, "\nwith the variables in {file}")?;
        }
        for (file, settings) in self.runner_settings.iter().flatten() {
            settings.iter().try_for_each(|(key, value)| write!(out, "\nfrom {file}: {key} = {value}"))?;
        }
        self.env.iter().try_for_each(|(name, value)| write!(out, "\n{name}={}", value.as_deref().unwrap_or_default()))
    }
}
