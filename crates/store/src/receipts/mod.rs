//! Receipts: signed claims about the event log, in one hash chain of their own.

mod audit;
mod diagnosis;
pub mod dossier;
mod ledger;
mod runs;
mod shorten;

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
pub use audit::{Chain, Verification};
pub use diagnosis::{Fault, Problem};
pub(crate) use ledger::key_path;
pub use ledger::{Claim, append, ledger_path, public_key_path};
use rugstop_contract::Digest;
pub(crate) use shorten::shorten;

use crate::signing::Signers;
use crate::{Folders, events, files};

/// Checks the log against the receipts. Without `signers`, the keys are this machine's own.
pub fn verify(folders: &Folders, signers: Option<Signers>, head: Option<Digest>) -> Result<Verification> {
    walk(folders, signers, head, |_, _| Ok(()))
}

/// What [`walk`] has come to.
enum Line<'a> {
    Receipt,
    Event { session: &'a str },
}

fn walk(
    folders: &Folders,
    signers: Option<Signers>,
    head: Option<Digest>,
    mut take: impl FnMut(Line, &[u8]) -> Result<()>,
) -> Result<Verification> {
    // This keeps `trim` out. A copy that cannot be written has no such trouble.
    let folder = events::folder(folders);
    let _turn = folder.exists().then(|| files::take_long_turn(&folder));
    let own = Some(public_key_path(folders)).filter(|path| signers.is_none() && path.exists());
    let mut audit = Verification::new(signers.or(own.as_deref().map(Signers::read).transpose()?), head);
    // Receipts come first, so that all they speak of is written by the time that it is read.
    each_line(&ledger_path(folders), |line| {
        audit.receipt(line)?;
        take(Line::Receipt, line)
    })?;
    for (session, path) in events::sessions(&folder)? {
        audit.begin(&session);
        let mut taken = Ok(());
        let read = each_line(&path, |line| {
            audit.event(line);
            if taken.is_ok() {
                taken = take(Line::Event { session: &session }, line);
            }
            Ok(())
        });
        taken?;
        if let Err(error) = read {
            audit.unreadable(format!("{error:#}"));
        }
    }
    audit.finish();
    // The file is made before the key.
    if public_key_path(folders).exists() && audit.events() > 0 && !ledger_path(folders).exists() {
        let message = format!("{} is missing, though its key is there", ledger_path(folders).display());
        audit.problems.push(Problem::new(Fault::Missing, None, None, message));
    }
    Ok(audit)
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
