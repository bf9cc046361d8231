//! Drops the oldest receipts, once they cover only events that were trimmed.

use std::collections::HashMap;
use std::io;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rugstop_contract::{Digest, json};

use super::ledger::Receipt;
use super::{ReceiptBody, append, each_line, ledger_path};
use crate::files::{self, Access};
use crate::{Folders, events};

/// A guard whose whole file was trimmed may only be idle, and needs the trim's receipt once it goes on.
const MAY_BE_IDLE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What all receipts say of one session. A receipt is known by the offset at which it ends.
#[derive(Default)]
struct Session {
    trimmed: u64,
    furthest_trim: u64,
    last_head: u64,
    is_closed: bool,
}

/// Past `limit` bytes, shortens the file towards half of that. Its signatures must have been verified.
pub(crate) fn shorten(folders: &Folders, limit: u64) -> Result<()> {
    let path = ledger_path(folders);
    let size = files::size(&path);
    if size <= limit {
        return Ok(());
    }
    let (mut receipts, mut sessions, mut offset) = (Vec::new(), HashMap::<String, Session>::new(), 0);
    each_line(&path, |line| {
        offset += line.len() as u64;
        let Some(receipt) = parse(line) else { return Ok(()) };
        match &receipt.claim {
            ReceiptBody::Head { session, closed, .. } => {
                let session = sessions.entry(session.clone()).or_default();
                (session.last_head, session.is_closed) = (offset, session.is_closed || *closed);
            }
            ReceiptBody::Trim { session, last } => {
                let session = sessions.entry(session.clone()).or_default();
                if *last >= session.trimmed {
                    (session.trimmed, session.furthest_trim) = (*last, offset);
                }
            }
            ReceiptBody::Drop { .. } => {}
        }
        if offset <= size - limit / 2 {
            receipts.push((offset, Digest::of_bytes(line.trim_ascii()), receipt));
        }
        Ok(())
    })?;
    let present = events::sessions(&events::folder(folders))?;
    // A session's last trim explains why its signed events are gone, so it can only be dropped with all its heads.
    let (mut cut, mut last_trimmed_head) = (None, 0);
    for (end, hash, Receipt { claim, time, .. }) in &receipts {
        let is_obsolete = match claim {
            ReceiptBody::Head { session, last, .. } => {
                sessions.get(session).is_some_and(|known| *last <= known.trimmed)
            }
            ReceiptBody::Trim { session, .. } => {
                match sessions.get(session).filter(|known| known.furthest_trim == *end) {
                    Some(known) => {
                        last_trimmed_head = known.last_head.max(last_trimmed_head);
                        let is_old = time.parse().is_ok_and(|time| Timestamp::now().duration_since(time) > MAY_BE_IDLE);
                        (known.is_closed || is_old) && !present.contains_key(session)
                    }
                    None => true,
                }
            }
            ReceiptBody::Drop { .. } => true,
        };
        if !is_obsolete {
            break;
        }
        if *end >= last_trimmed_head {
            cut = Some((end, hash));
        }
    }
    let Some((end, hash)) = cut else { return Ok(()) };

    let _lock = files::lock_folder_of(&path)?;
    append(folders, vec![ReceiptBody::Drop { through: hash.to_string() }])?;
    files::write_with(&path, Access::Private, |copy| Ok(io::copy(&mut events::open_at(&path, *end)?, copy)?)).map(drop)
}

fn parse(line: &[u8]) -> Option<Receipt> {
    serde_json::from_slice(&json::compact(&json::parse(line, 8).ok()?["receipt"])).ok()
}
