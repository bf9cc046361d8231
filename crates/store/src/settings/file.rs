//! One settings file: its keys, and reading it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use rugstop_contract::{Grades, Identity, Limits, text};
use rugstop_guard::rules::{Action, Budget, Patterns, Profile, Rule};
use rugstop_guard::{Fail, Mode};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{calls, inspection, remote, signing, upgrades};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    Administrator,
    User,
    Project,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct File {
    #[serde(skip)]
    pub(super) path: PathBuf,
    #[serde(skip)]
    pub(super) text_as_written: String,
    pub(super) version: Option<Version>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) mode: Option<Mode>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) fail: Option<Fail>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) keep_serving: Option<Grades>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) accept: Option<Grades>,
    pub(super) pin_bodies: Option<bool>,
    pub(super) limits: LimitSettings,
    pub(super) events: EventSettings,
    pub(super) alerts: AlertSettings,
    pub(super) signing: signing::SigningSettings,
    pub(super) feed: upgrades::FeedSettings,
    pub(super) canary_record: Option<bool>,
    pub(super) text: inspection::TextSettings,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) profile: Option<Profile>,
    pub(super) ask_seconds: Option<NonZeroU32>,
    pub(super) approve_needs_terminal: Option<bool>,
    pub(super) agents_may_approve: Option<Spanned<bool>>,
    pub(super) results: calls::ResultSettings,
    pub(super) rules: Vec<Spanned<Rule>>,
    pub(super) budgets: Vec<Spanned<Budget>>,
    pub(super) servers: BTreeMap<String, ServerSettings>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ServerSettings {
    pub(super) owner: Option<String>,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) client_cert: Option<PathBuf>,
    pub(super) client_key: Option<PathBuf>,
    pub(super) pin: Option<Identity>,
    pub(super) allow_http: Option<bool>,
    pub(super) publisher: Option<PathBuf>,
    pub(super) manifest: Option<PathBuf>,
    pub(super) accept_tightening: Option<bool>,
    pub(super) canary_record: Option<bool>,
    pub(super) live_resources: Option<bool>,
    pub(super) reserve: Vec<inspection::Reserved>,
    pub(super) allow_tools: Option<Patterns>,
    pub(super) deny_tools: Patterns,
    pub(super) allow_resources: Option<Patterns>,
    pub(super) deny_resources: Patterns,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) sampling: Option<Action>,
    pub(super) capabilities: BTreeMap<String, inspection::Labels>,
    pub(super) pin_bodies: Option<bool>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) mode: Option<Mode>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) fail: Option<Fail>,
    #[serde(deserialize_with = "in_any_case")]
    pub(super) keep_serving: Option<Grades>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct LimitSettings {
    pub(super) message_mib: Option<NonZeroU32>,
    pub(super) nesting: Option<Nesting>,
    pub(super) list_items: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct EventSettings {
    pub(super) arguments: Option<bool>,
    pub(super) results: Option<bool>,
    pub(super) sign_seconds: Option<NonZeroU32>,
    pub(super) keep_days: Option<Spanned<u32>>,
    pub(super) keep_mib: Option<Spanned<u32>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AlertSettings {
    pub(super) desktop: Option<Spanned<bool>>,
    pub(super) command: Option<Spanned<Words>>,
    pub(super) webhook: Option<Spanned<remote::Webhook>>,
}

impl File {
    pub(super) fn parse(path: &Path, text: &str, author: Author) -> Result<Self> {
        let at = |offset: usize| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            format!("{}: line {line}", path.display())
        };
        // A newer file's version says more than the first key that is unknown.
        let read = toml::from_str::<Self>(text).or_else(|error| toml::from_str::<Versioned>(text).and(Err(error)));
        let mut file = read.map_err(|error| {
            anyhow!("{}: {}", at(error.span().map_or(0, |span| span.start)), text::inline(error.message()))
        })?;
        file.path = path.to_owned();
        file.text_as_written = text.to_owned();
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
            ("[alerts]", command.as_ref().map(Spanned::span)),
            ("[alerts]", desktop.as_ref().map(Spanned::span)),
            ("[alerts]", webhook.as_ref().map(Spanned::span)),
            ("[feed]", file.feed.list.as_ref().or(file.feed.folder.as_ref()).map(Spanned::span)),
            ("[signing]", signing.key.as_ref().or(signing.trust.as_ref()).map(Spanned::span)),
            ("`events.keep-days`", file.events.keep_days.as_ref().map(Spanned::span)),
            ("`events.keep-mib`", file.events.keep_mib.as_ref().map(Spanned::span)),
            ("`agents-may-approve`", file.agents_may_approve.as_ref().map(Spanned::span)),
        ];
        match users_alone.into_iter().find_map(|(setting, span)| Some((setting, span?))) {
            Some((setting, span)) if author == Author::Project => bail!(
                "{}: a project cannot set {setting}, since anyone may have written it; move this to your own settings",
                at(span.start)
            ),
            _ => Ok(file),
        }
    }

    /// A path starts at the file that has it.
    pub(super) fn locate(&self, path: &Path, home: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| self.path.with_file_name("").join(path), |rest| home.join(rest))
    }

    /// A server's own setting, or else the general one.
    pub(super) fn of_server<T>(
        &self,
        name: &str,
        own: impl Fn(&ServerSettings) -> Option<T>,
        general: Option<T>,
    ) -> Option<T> {
        self.server(name).and_then(own).or(general)
    }
}

/// A word, or a list of words, that may be written in capitals.
pub(super) fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let lowercase = serde_json::Value::deserialize(deserializer)?.to_string().to_lowercase();
    serde_json::from_str(&lowercase).and_then(serde_json::from_value).map_err(D::Error::custom)
}

/// A command as a list of words, or as a line that is split into them. No shell runs it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spelling")]
pub(super) struct Words(pub(super) Vec<String>);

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

#[derive(Deserialize)]
struct Versioned {
    #[serde(rename = "version")]
    _version: Option<Version>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub(super) struct Version;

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
pub(super) struct Nesting(pub(super) usize);

impl TryFrom<usize> for Nesting {
    type Error = String;

    fn try_from(levels: usize) -> Result<Self, String> {
        let range = 8..=Limits::MAX_NESTING;
        range.contains(&levels).then_some(Self(levels)).ok_or(format!("`nesting` is from 8 to {}", range.end()))
    }
}
