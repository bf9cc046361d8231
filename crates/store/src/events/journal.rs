//! Writes one guard's events.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use rugstop_contract::{Digest, ItemId, ItemType, Kind, json};
use rugstop_guard::{Context, Event, Mode};

use super::chain::Chain;
use super::record::{self, Action, Body, Record};
use super::{VERSION, folder};
use crate::files::RealPath;
use crate::key::Key;
use crate::receipts::{self, Claim};
use crate::{Folders, Project};

/// What is logged whole, beyond the digest of a call's arguments and its outcome.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    pub arguments: bool,
    pub results: bool,
}

pub struct Journal {
    folders: Folders,
    session: String,
    project: Option<String>,
    chain: Chain,
    key: Option<Key>,
    client_version: Option<String>,
    is_closed: bool,
}

impl Journal {
    /// Touches no file before the first event.
    pub fn new(folders: &Folders) -> Self {
        // Containers that share a state folder can also share a process id.
        let unique = getrandom::u32().unwrap_or(std::process::id());
        let session = format!("{}-{unique:08x}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let chain = Chain::new(folder(folders).join(format!("{session}.jsonl")));
        Self {
            folders: folders.clone(),
            session,
            project: None,
            chain,
            key: None,
            client_version: None,
            is_closed: false,
        }
    }

    pub fn set_project(&mut self, project: &Project) {
        self.project = Some(project.label_in_guard());
    }

    /// No event may follow this, since the head is then signed as the last.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.chain.close();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Its session, and the number and the hash of its last event. `None` before the first.
    pub(crate) fn head(&mut self) -> Option<(String, u64, Digest)> {
        Some((self.session.clone(), self.chain.length, self.chain.head()?))
    }

    /// Does now what the next event would otherwise wait for.
    pub fn catch_up(&mut self) {
        self.chain.head();
    }

    pub fn append(&mut self, context: &Context, event: &Event, detail: Detail) -> Result<()> {
        let key = match &mut self.key {
            Some(key) => key,
            none => none.insert(Key::of_user(&self.folders)?),
        };
        let body = Body::of(event, detail, key);
        self.write(Source::of(context), record::item_of(event), body)
    }

    /// Logs that inspection has found something in a definition that is not approved.
    pub fn append_finding(
        &mut self,
        context: &Context,
        (item, seen_digest): (&ItemId, Digest),
        kind: Kind,
        rules: &[String],
    ) -> Result<()> {
        self.write(Source::of(context), record::named(item), Body::Finding { kind, seen_digest, rules })
    }

    /// Logs what a person did as a session of its own, and signs that.
    pub fn log_actions(folders: &Folders, actions: &[Action]) -> Result<()> {
        let mut journal = Self::new(folders);
        for action in actions {
            journal.project.clone_from(&action.project);
            let source =
                Source { client: action.client.as_deref(), client_version: None, server: &action.server, mode: None };
            journal.write(source, action.item.as_ref().map(record::named).unwrap_or_default(), action.body())?;
        }
        journal.close();
        receipts::append(folders, Claim::of(&mut journal).into_iter().collect()).map(drop)
    }

    fn write(&mut self, source: Source, item: BTreeMap<ItemType, Cow<str>>, body: Body) -> Result<()> {
        let version = source.client_version;
        let line = json::compact(&Record {
            version: VERSION,
            seq: self.chain.length + 1,
            time: &format!("{:.6}", Timestamp::now()),
            session: &self.session,
            client: source.client,
            client_version: version.filter(|_| version != self.client_version.as_deref()),
            project: self.project.as_deref(),
            server: source.server,
            mode: source.mode,
            item,
            body,
            prev_hash: self.chain.head(),
        });
        if version != self.client_version.as_deref() {
            self.client_version = version.map(str::to_owned);
        }
        self.chain.append(line).with_context(|| format!("cannot write {}", self.chain.path.display()))
    }
}

/// Whom an event is about.
struct Source<'a> {
    client: Option<&'a str>,
    client_version: Option<&'a str>,
    server: &'a str,
    mode: Option<Mode>,
}

impl<'a> Source<'a> {
    fn of(context: &Context<'a>) -> Self {
        Self {
            client: context.client.map(|client| client.name.as_str()),
            client_version: context.client.and_then(|client| client.version.as_deref()),
            server: context.server,
            mode: Some(context.mode),
        }
    }
}

impl Project {
    /// What the log calls it: the folder of its lock.
    pub fn label(&self) -> String {
        self.shown(self.root())
    }

    /// What a guard's events and tickets call it. The user's own lock serves every project, so there it is the folder
    /// in which the client started the guard.
    pub(crate) fn label_in_guard(&self) -> String {
        let is_users = self.folders.config.real().is_ok_and(|folder| folder == self.root());
        let folder = std::env::current_dir().ok().filter(|folder| is_users && folder.parent().is_some());
        self.shown(folder.as_deref().unwrap_or(self.root()))
    }

    /// From `~`, if it is in the home folder.
    fn shown(&self, folder: &Path) -> String {
        let home = self.folders.home.real().unwrap_or_else(|_| self.folders.home.clone());
        let from_home = folder.strip_prefix(home).map(|rest| PathBuf::from_iter(Path::new("~").iter().chain(rest)));
        from_home.as_deref().unwrap_or(folder).display().to_string()
    }
}
