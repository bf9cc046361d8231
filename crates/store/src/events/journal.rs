//! Writes one guard's events.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use rugstop_contract::{Digest, json};
use rugstop_guard::{Context, Event};

use super::chain::Chain;
use super::record::{self, Body, Record};
use super::{VERSION, folder};
use crate::Folders;
use crate::key::Key;

/// What is logged whole, beyond the digest of a call's arguments and its outcome.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    pub arguments: bool,
    pub results: bool,
}

pub struct Journal {
    folders: Folders,
    session: String,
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
        Self { folders: folders.clone(), session, chain, key: None, client_version: None, is_closed: false }
    }

    /// To be called now and then, since the file stays locked after an event.
    pub fn rest(&mut self) {
        self.chain.release();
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
        let version = context.client.and_then(|client| client.version.as_deref());
        let line = json::compact(&Record {
            version: VERSION,
            seq: self.chain.length + 1,
            time: &format!("{:.6}", Timestamp::now()),
            session: &self.session,
            client: context.client.map(|client| client.name.as_str()),
            client_version: version.filter(|_| version != self.client_version.as_deref()),
            server: context.server,
            mode: context.mode,
            item: record::item_of(event),
            body: Body::of(event, detail, key),
            prev_hash: self.chain.head(),
        });
        if version != self.client_version.as_deref() {
            self.client_version = version.map(str::to_owned);
        }
        self.chain.append(line).with_context(|| format!("cannot write {}", self.chain.path.display()))
    }
}
