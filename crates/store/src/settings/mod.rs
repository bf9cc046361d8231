//! `rugstop.toml`. A project's file applies under the user's, and both under the administrator's: each can tighten
//! what is set above it, and never loosen it.

mod admin;
mod calls;
mod inspection;
mod keys;
mod remote;
mod signing;
mod upgrades;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use rugstop_contract::{Grade, Grades, Identity, Limits, ServerPins, text};
use rugstop_guard::rules::{Action, Budget, Patterns, Profile, Rule};
use rugstop_guard::{Fail, Mode, Policy};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::events::Detail;
use crate::files;

pub const SETTINGS_FILE: &str = "rugstop.toml";

const KEEP_SERVING: [Grade; 3] = [Grade::Notation, Grade::Metadata, Grade::Expanded];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    admin: File,
    user: File,
    project: File,
    home: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Author {
    Administrator,
    User,
    Project,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(skip)]
    path: PathBuf,
    version: Option<Version>,
    #[serde(deserialize_with = "in_any_case")]
    mode: Option<Mode>,
    #[serde(deserialize_with = "in_any_case")]
    fail: Option<Fail>,
    #[serde(deserialize_with = "in_any_case")]
    keep_serving: Option<Grades>,
    #[serde(deserialize_with = "in_any_case")]
    accept: Option<Grades>,
    pin_bodies: Option<bool>,
    limits: LimitSettings,
    events: EventSettings,
    alerts: AlertSettings,
    signing: signing::SigningSettings,
    feed: upgrades::FeedSettings,
    canary_record: Option<bool>,
    text: inspection::TextSettings,
    #[serde(deserialize_with = "in_any_case")]
    profile: Option<Profile>,
    ask_seconds: Option<NonZeroU32>,
    approve_needs_terminal: Option<bool>,
    results: calls::ResultSettings,
    rules: Vec<Spanned<Rule>>,
    budgets: Vec<Spanned<Budget>>,
    servers: BTreeMap<String, ServerSettings>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct ServerSettings {
    owner: Option<String>,
    ca_file: Option<PathBuf>,
    client_cert: Option<PathBuf>,
    client_key: Option<PathBuf>,
    pin: Option<Identity>,
    allow_http: Option<bool>,
    publisher: Option<PathBuf>,
    manifest: Option<PathBuf>,
    accept_tightening: Option<bool>,
    canary_record: Option<bool>,
    live_resources: Option<bool>,
    reserve: Vec<inspection::Reserved>,
    allow_tools: Option<Patterns>,
    deny_tools: Patterns,
    allow_resources: Option<Patterns>,
    deny_resources: Patterns,
    #[serde(deserialize_with = "in_any_case")]
    sampling: Option<Action>,
    capabilities: BTreeMap<String, inspection::Labels>,
    pin_bodies: Option<bool>,
    #[serde(deserialize_with = "in_any_case")]
    mode: Option<Mode>,
    #[serde(deserialize_with = "in_any_case")]
    fail: Option<Fail>,
    #[serde(deserialize_with = "in_any_case")]
    keep_serving: Option<Grades>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct LimitSettings {
    message_mib: Option<NonZeroU32>,
    nesting: Option<Nesting>,
    list_items: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct EventSettings {
    arguments: Option<bool>,
    results: Option<bool>,
    sign_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AlertSettings {
    desktop: Option<Spanned<bool>>,
    command: Option<Spanned<Words>>,
    webhook: Option<Spanned<remote::Webhook>>,
}

impl File {
    fn parse(path: &Path, text: &str, author: Author) -> Result<Self> {
        let at = |offset: usize| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            format!("{}: line {line}", path.display())
        };
        let mut file: Self = toml::from_str(text).map_err(|error| {
            anyhow!("{}: {}", at(error.span().map_or(0, |span| span.start)), text::inline(error.message()))
        })?;
        file.path = path.to_owned();
        let prefix = match author {
            Author::Administrator => "admin-",
            Author::User => "your-",
            Author::Project => "",
        };
        for (index, rule) in
            file.rules.iter_mut().map(Spanned::get_mut).enumerate().filter(|(_, rule)| rule.id.is_empty())
        {
            rule.id = format!("{prefix}rule-{}", index + 1);
        }
        for budget in &mut file.budgets {
            if let Some(problem) = budget.get_ref().problem() {
                bail!("{}: {problem}", at(budget.span().start));
            }
            budget.get_mut().owner = path.display().to_string();
        }
        let (AlertSettings { desktop, command, webhook }, signing) = (&file.alerts, &file.signing);
        let users_alone = [
            ("alerts", command.as_ref().map(Spanned::span)),
            ("alerts", desktop.as_ref().map(Spanned::span)),
            ("alerts", webhook.as_ref().map(Spanned::span)),
            ("feed", file.feed.list.as_ref().or(file.feed.folder.as_ref()).map(Spanned::span)),
            ("signing", signing.key.as_ref().or(signing.trust.as_ref()).map(Spanned::span)),
        ];
        match users_alone.into_iter().find_map(|(table, span)| Some((table, span?))) {
            Some((table, span)) if author == Author::Project => bail!(
                "{}: a project cannot set [{table}], since anyone may have written it; move this to your own settings",
                at(span.start)
            ),
            _ => Ok(file),
        }
    }

    /// A path starts at the file that has it.
    fn locate(&self, path: &Path, home: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| self.path.with_file_name("").join(path), |rest| home.join(rest))
    }

    /// A server's own setting, or else the general one.
    fn of_server<T>(&self, name: &str, own: impl Fn(&ServerSettings) -> Option<T>, general: Option<T>) -> Option<T> {
        self.servers.get(name).and_then(own).or(general)
    }
}

impl Settings {
    /// `text` is what the file at `project` holds.
    pub(crate) fn load(user: &Path, project: &Path, text: &str, home: &Path) -> Result<Self> {
        let mut settings = Self { admin: admin::read()?, home: home.to_owned(), ..Self::default() };
        let is_one_file = user == project || user.canonicalize().is_ok_and(|user| user == project);
        if is_one_file {
            settings.user = File::parse(user, text, Author::User)?;
        } else {
            settings.project = File::parse(project, text, Author::Project)?;
            settings.user = File::parse(user, &files::read_text_if_present(user)?.unwrap_or_default(), Author::User)?;
        }
        settings.subordinate(is_one_file);
        Ok(settings)
    }

    /// The grades that need no review.
    pub fn accepted(&self) -> Grades {
        self.stricter(|file| file.accept.clone(), common).unwrap_or_default()
    }

    pub fn limits(&self) -> Limits {
        let default = Limits::default();
        let message_mib = self.stricter(|file| file.limits.message_mib, Ord::min);
        let nesting = self.stricter(|file| file.limits.nesting, Ord::min);
        let list_items = self.stricter(|file| file.limits.list_items, Ord::min);
        Limits {
            message_bytes: message_mib
                .map_or(default.message_bytes, |mib| (mib.get() as usize).saturating_mul(Limits::MIB)),
            nesting: nesting.map_or(default.nesting, |Nesting(levels)| levels),
            list_items: list_items.map_or(default.list_items, |items| items.get() as usize),
        }
    }

    pub fn owner(&self, server: &str) -> Option<&str> {
        [&self.admin, &self.project, &self.user].into_iter().find_map(|file| file.servers.get(server)?.owner.as_deref())
    }

    /// The server's resource list is data, such as files or rows, and is not pinned.
    pub fn has_live_resources(&self, server: &str) -> bool {
        self.stricter(|file| file.servers.get(server)?.live_resources, Ord::min) == Some(true)
    }

    /// What every pinned resource and argument-free prompt gives is pinned too.
    pub fn pins_bodies(&self, server: &str) -> bool {
        self.stricter(|file| file.of_server(server, |own| own.pin_bodies, file.pin_bodies), Ord::max) == Some(true)
    }

    /// What a guard holds this server to, without its pins. `mode` and `fail` come from the command line.
    pub fn policy(&self, server: &str, mode: Option<Mode>, fail: Option<Fail>) -> Policy {
        let set_mode = self.stricter(|file| file.of_server(server, |own| own.mode, file.mode), Ord::min);
        let set_fail = self.stricter(|file| file.of_server(server, |own| own.fail, file.fail), Ord::min);
        let keep_serving =
            |file: &File| file.of_server(server, |own| own.keep_serving.clone(), file.keep_serving.clone());
        let least_mode = self.admin.of_server(server, |own| own.mode, self.admin.mode);
        let mode = mode.or(set_mode).into_iter().chain(least_mode).min().unwrap_or_default();
        Policy {
            server: server.to_owned(),
            mode,
            fail: fail.or(set_fail).unwrap_or(if mode == Mode::Observe { Fail::Open } else { Fail::Closed }),
            pins: ServerPins::default(),
            fault: None,
            publisher: None,
            accept: self.accepted(),
            keep_serving: self.stricter(keep_serving, common).unwrap_or(KEEP_SERVING.into()),
            has_live_resources: self.has_live_resources(server),
            pins_bodies: self.pins_bodies(server),
            reserved: self.reserved_from(server).map(|(_, pattern)| pattern.to_owned()).collect(),
            is_launch_refused: false,
            limits: self.limits(),
            rules: self.rules(server),
            corrections: self
                .corrected_tools(server)
                .filter_map(|tool| Some((tool.to_owned(), self.capabilities(server, tool)?)))
                .collect(),
            patience: self.patience(),
        }
    }

    /// What is logged is the user's to say. Where they have not, the project may.
    pub fn event_detail(&self) -> Detail {
        Detail {
            arguments: self.highest(|file| file.events.arguments) == Some(true),
            results: self.highest(|file| file.events.results) == Some(true),
        }
    }

    pub fn alerts_on_desktop(&self) -> bool {
        self.highest(|file| file.alerts.desktop.as_ref()).is_none_or(|is_on| *is_on.get_ref())
    }

    /// A program and its arguments, or nothing.
    pub fn alert_command(&self) -> &[String] {
        self.highest(|file| file.alerts.command.as_ref()).map_or(&[], |words| &words.get_ref().0)
    }

    /// The highest first.
    fn files(&self) -> impl Iterator<Item = &File> {
        [&self.admin, &self.user, &self.project].into_iter()
    }

    fn highest<'a, T>(&'a self, get: impl Fn(&'a File) -> Option<T>) -> Option<T> {
        self.files().find_map(get)
    }

    fn stricter<T>(&self, get: impl Fn(&File) -> Option<T>, choose: impl Fn(T, T) -> T) -> Option<T> {
        self.files().filter_map(get).reduce(choose)
    }
}

/// A word, or a list of words, that may be written in capitals.
fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    let lowercase = serde_json::Value::deserialize(deserializer)?.to_string().to_lowercase();
    serde_json::from_str(&lowercase).and_then(serde_json::from_value).map_err(D::Error::custom)
}

fn common(one: Grades, other: Grades) -> Grades {
    &one & &other
}

/// A command as a list of words, or as a line that is split into them. No shell runs it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spelling")]
struct Words(Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a command, as a string or a list of strings")]
enum Spelling {
    Line(String),
    List(Vec<String>),
}

impl TryFrom<Spelling> for Words {
    type Error = &'static str;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        match spelling {
            Spelling::Line(line) => shlex::split(&line).map(Self).ok_or("the command has an unclosed quote"),
            Spelling::List(words) => Ok(Self(words)),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        (version == 1)
            .then_some(Self)
            .ok_or(format!("this rugstop reads settings of version 1, not {version}; upgrade it"))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "usize")]
struct Nesting(usize);

impl TryFrom<usize> for Nesting {
    type Error = String;

    fn try_from(levels: usize) -> Result<Self, String> {
        let range = 8..=Limits::MAX_NESTING;
        range.contains(&levels).then_some(Self(levels)).ok_or(format!("`nesting` is from 8 to {}", range.end()))
    }
}
