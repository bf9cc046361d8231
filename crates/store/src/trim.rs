//! Drops the oldest events, also from the files of guards that are running.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::events::{Reader, folder, session_of};
use crate::files::{self, Access};
use crate::receipts::{self, Claim};
use crate::{Folders, outbox};

pub struct Trimmed {
    pub dropped: usize,
    pub kept: usize,
    /// The sessions that were left whole because they fail verification. A trim would destroy the proof.
    pub spared: Vec<String>,
    /// The collector and the position of an export that has yet to deliver what was kept for its sake.
    pub held_by: Option<(String, PathBuf)>,
}

pub fn trim(folders: &Folders, keep: usize) -> Result<Trimmed> {
    let chains = receipts::verify(folders, None, None)?.chains;
    let spared = Vec::from_iter(chains.into_iter().filter(|chain| !chain.intact).map(|chain| chain.session));
    let _turn = files::take_turn(&folder(folders))?;
    let sound = || Reader::new(folders).without(spared.clone());
    let mut total: usize = 0;
    sound().read(|_, _| {
        total += 1;
        Ok(true)
    })?;
    let (mut oldest, undelivered, mut dropped, mut held_by) = (sound(), outbox::undelivered(folders)?, 0, None);
    oldest.read_placed(|_, _, path, position| {
        let is_excess = dropped + keep.min(total) < total;
        held_by = undelivered(path, position.seq).filter(|_| is_excess);
        dropped += usize::from(is_excess && held_by.is_none());
        Ok(is_excess && held_by.is_none())
    })?;
    let cuts = oldest.files.iter().filter(|(_, position)| dropped > 0 && position.offset > 0);
    // First the receipt, so that no crash leaves a cut that looks like tampering.
    let claims = cuts.clone().map(|(path, position)| Claim::Trim { session: session_of(path), last: position.seq });
    receipts::append(folders, claims.collect())?;
    for (path, position) in cuts {
        cut(path, position.offset).with_context(|| format!("cannot trim {}", path.display()))?;
    }
    Ok(Trimmed { dropped, kept: total - dropped, spared, held_by })
}

fn cut(path: &Path, offset: u64) -> Result<()> {
    let mut file = File::open(path)?;
    file.lock()?;
    let mut rest = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut rest)?;
    if rest.contains(&b'\n') { files::write(path, &rest, Access::Private) } else { files::remove_if_present(path) }
}
