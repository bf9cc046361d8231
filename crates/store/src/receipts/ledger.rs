//! The file of receipts, to which all guards append, and the key that signs them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rugstop_contract::{Digest, json};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::signing::{Purpose, SigningKey};
use crate::{Folders, events, files};

/// The latest format. Only a [`ReceiptBody::Drop`] needs it, so the others are still written as version 1.
pub(super) const VERSION: u64 = 2;
/// Room for a whole receipt and a torn one.
const TAIL: u64 = 8 << 10;

/// What a receipt says about the event log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "claim", rename_all = "lowercase")]
pub enum ReceiptBody {
    /// A session has the events from `first` to `last`, and the last has this hash. If `closed`, no more will come.
    Head { session: String, first: u64, last: u64, hash: String, closed: bool },
    /// A session's events up to `last` were dropped.
    Trim { session: String, last: u64 },
    /// The receipts up to the one with this hash were dropped, after their events.
    Drop { through: String },
}

impl ReceiptBody {
    /// What a receipt for this session would say now. `None` before its first event.
    pub fn of(writer: &events::EventWriter) -> Option<Self> {
        let (session, last, hash) = writer.head()?;
        Some(Self::Head { session, first: 1, last, hash: hash.to_string(), closed: writer.is_closed() })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) version: u64,
    pub(super) time: String,
    #[serde(flatten)]
    pub(super) claim: ReceiptBody,
    /// The hash of the line before.
    pub(super) prev_hash: Option<String>,
}

pub fn ledger_path(folders: &Folders) -> PathBuf {
    folders.state.join("receipts").join("receipts.jsonl")
}

pub fn public_key_path(folders: &Folders) -> PathBuf {
    folders.state.join("keys").join("receipts.pub")
}

pub(crate) fn key_path(folders: &Folders) -> PathBuf {
    public_key_path(folders).with_extension("")
}

pub(super) fn key(folders: &Folders) -> Result<SigningKey> {
    let path = key_path(folders);
    if !path.exists() {
        let _lock = files::lock_folder(&folders.state.join("keys"))?;
        if !path.exists() {
            SigningKey::create(&path, "rugstop-receipts")?;
        }
    }
    SigningKey::read(&path)
}

/// Signs a receipt for each body. Returns the hash of the last, which also covers all earlier receipts.
pub fn append(folders: &Folders, claims: Vec<ReceiptBody>) -> Result<Option<Digest>> {
    if claims.is_empty() {
        return Ok(None);
    }
    let path = ledger_path(folders);
    // After a power cut, a receipt must not cover events that never reached the disk.
    for claim in &claims {
        if let ReceiptBody::Head { session, .. } = claim {
            let events = File::options().append(true).open(events::folder(folders).join(format!("{session}.jsonl")));
            drop(events.and_then(|file| file.sync_data()));
        }
    }
    let _lock = files::lock_folder_of(&path)?;
    let append = || -> Result<Option<Digest>> {
        let mut file = files::private().read(true).write(true).create(true).open(&path)?;
        let (key, mut head, mut lines) = (key(folders)?, seek_past_last(&mut file)?, Vec::new());
        let precedes_removal = !matches!(claims[0], ReceiptBody::Head { .. });
        for claim in claims {
            let (time, prev_hash) = (format!("{:.0}", Timestamp::now()), head.as_ref().map(Digest::to_string));
            let version = if matches!(claim, ReceiptBody::Drop { .. }) { VERSION } else { 1 };
            let receipt = json!(Receipt { version, time, claim, prev_hash });
            let signature = key.sign(Purpose::Receipt, json::compact(&receipt).as_slice())?;
            let line = json::compact(&json!({ "receipt": receipt, "signature": signature }));
            head = Some(Digest::of_bytes(&line));
            lines.extend(line.into_iter().chain([b'\n']));
        }
        file.write_all(&lines)?;
        if precedes_removal {
            file.sync_data()?;
        }
        Ok(head)
    };
    append().with_context(|| format!("cannot write {}", path.display()))
}

/// Drops what a crash left of a line, and returns the hash of the last whole one.
fn seek_past_last(file: &mut File) -> Result<Option<Digest>> {
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    // No crash leaves so much, so it stays for `verify` to report.
    if start > 0 && !tail.contains(&b'\n') {
        file.write_all(b"\n")?;
        return Ok(None);
    }
    tail.truncate(tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |index| index + 1));
    let end = file.seek(SeekFrom::Start(start + tail.len() as u64))?;
    file.set_len(end)?;
    Ok(tail.rsplit(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).find(|line| !line.is_empty()).map(Digest::of_bytes))
}
