//! `rugstop.toml`. A project's file applies under the user's: it can tighten what the user set, never loosen it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Result, anyhow};
use rugstop_contract::{Grades, Limits, text};
use serde::Deserialize;

use crate::files;

pub const SETTINGS_FILE: &str = "rugstop.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    version: Option<Version>,
    accept: Option<Grades>,
    limits: LimitSettings,
    servers: BTreeMap<String, ServerSettings>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServerSettings {
    pub owner: Option<String>,
    live_resources: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct LimitSettings {
    message_mib: Option<NonZeroU32>,
    nesting: Option<Nesting>,
    list_items: Option<NonZeroU32>,
}

impl Settings {
    pub(crate) fn load(user: &Path, project: &Path) -> Result<Self> {
        Ok(Self::read(user)?.over(Self::read(project)?))
    }

    fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &files::read_text_if_present(path)?.unwrap_or_default())
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            anyhow!("{}: line {line}: {}", path.display(), text::inline(error.message()))
        })
    }

    fn over(self, project: Self) -> Self {
        let mut servers = project.servers;
        for (name, own) in self.servers {
            let theirs = servers.remove(&name).unwrap_or_default();
            let live_resources = stricter(own.live_resources, theirs.live_resources, Ord::min);
            servers.insert(name, ServerSettings { owner: theirs.owner.or(own.owner), live_resources });
        }
        Self {
            version: project.version.or(self.version),
            accept: stricter(self.accept, project.accept, |own, theirs| &own & &theirs),
            limits: LimitSettings {
                message_mib: stricter(self.limits.message_mib, project.limits.message_mib, Ord::min),
                nesting: stricter(self.limits.nesting, project.limits.nesting, Ord::min),
                list_items: stricter(self.limits.list_items, project.limits.list_items, Ord::min),
            },
            servers,
        }
    }

    /// The grades that need no review.
    pub fn accepted(&self) -> Grades {
        self.accept.clone().unwrap_or_default()
    }

    pub fn limits(&self) -> Limits {
        let (set, default) = (self.limits, Limits::default());
        Limits {
            message_bytes: set
                .message_mib
                .map_or(default.message_bytes, |mib| (mib.get() as usize).saturating_mul(Limits::MIB)),
            nesting: set.nesting.map_or(default.nesting, |Nesting(levels)| levels),
            list_items: set.list_items.map_or(default.list_items, |items| items.get() as usize),
        }
    }

    pub fn server(&self, name: &str) -> ServerSettings {
        self.servers.get(name).cloned().unwrap_or_default()
    }
}

impl ServerSettings {
    /// The server's resource list is data, such as files or rows, and is not pinned.
    pub fn has_live_resources(&self) -> bool {
        self.live_resources == Some(true)
    }
}

fn stricter<T>(user: Option<T>, project: Option<T>, choose: impl FnOnce(T, T) -> T) -> Option<T> {
    match (user, project) {
        (Some(user), Some(project)) => Some(choose(user, project)),
        (user, project) => user.or(project),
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
