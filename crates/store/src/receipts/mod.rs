//! Receipts: signed statements about the event log, in one hash chain of their own.

mod diagnosis;
pub mod dossier;
mod ledger;
mod segments;
mod shorten;
mod verification;

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
pub use diagnosis::{Problem, ProblemKind};
pub(crate) use ledger::key_path;
pub use ledger::{ReceiptBody, append, ledger_path, public_key_path};
use rugstop_contract::Digest;
pub(crate) use shorten::shorten;
pub use verification::{SessionStatus, Verification};

use crate::signing::Signers;
use crate::{Folders, events, files};

/// Checks the log against the receipts. Without `signers`, the keys are this machine's own.
pub fn verify(folders: &Folders, signers: Option<Signers>, head: Option<Digest>) -> Result<Verification> {
    walk(folders, signers, head, |_, _| Ok(()))
}

/// Logs what a person did as a session of its own, and signs it.
pub fn log_actions(folders: &Folders, actions: &[events::Action]) -> Result<()> {
    let mut writer = events::EventWriter::new(folders);
    for action in actions {
        writer.append_action(action)?;
    }
    writer.close();
    append(folders, Vec::from_iter(ReceiptBody::of(&writer))).map(drop)
}

/// Verifies the receipts and then the events, and calls `take` with each line and, for an event, its session.
fn walk(
    folders: &Folders,
    signers: Option<Signers>,
    head: Option<Digest>,
    mut take: impl FnMut(Option<&str>, &[u8]) -> Result<()>,
) -> Result<Verification> {
    // This keeps `trim` out. It fails on a read-only copy, which nothing can trim either.
    let folder = events::folder(folders);
    let _lock = folder.exists().then(|| files::lock_folder_for_slow_work(&folder));
    let own = Some(public_key_path(folders)).filter(|path| signers.is_none() && path.exists());
    let mut verification = Verification::new(signers.or(own.as_deref().map(Signers::read).transpose()?), head);
    // Receipts come first, so that every event they cover has been written by the time that it is read.
    let ledger = ledger_path(folders);
    each_line(&ledger, |line| {
        verification.receipt(line)?;
        take(None, line)
    })?;
    for (session, path) in events::sessions(&folder)? {
        verification.begin(&session);
        let mut taken = Ok(());
        let read = each_line(&path, |line| {
            verification.event(line);
            if taken.is_ok() {
                taken = take(Some(&session), line);
            }
            Ok(())
        });
        taken?;
        if let Err(error) = read {
            verification.unreadable(format!("{error:#}"));
        }
    }
    verification.finish();
    // The file of receipts is created before the key, so a key without it means that it was deleted.
    if public_key_path(folders).exists() && verification.events() > 0 && !ledger.exists() {
        let ledger = ledger.display();
        let message = format!("{ledger} is missing, although the key that signs it exists, so it was deleted or moved");
        verification.problems.push(Problem::new(ProblemKind::Missing, message));
    }
    Ok(verification)
}

/// Each line with its line break, if it has one. A missing file has none.
fn each_line(path: &Path, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => BufReader::with_capacity(64 << 10, file.with_context(unreadable)?),
    };
    let mut line = Vec::new();
    loop {
        files::read_line(&mut file, &mut line).with_context(unreadable)?;
        if !line.is_empty() {
            take(&line)?;
        }
        // A guard may be in the middle of this line, and its rest is no line of its own.
        if !line.ends_with(b"\n") {
            return Ok(());
        }
    }
}
