//! Drops the oldest events, also from the files of guards that are running.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};

use super::{Reader, folder};
use crate::Folders;
use crate::files::{self, Access};
use crate::receipts::{self, Claim};

pub struct Trimmed {
    pub dropped: usize,
    pub kept: usize,
    /// The sessions that were left whole because they fail verification. A trim would destroy the proof.
    pub spared: Vec<String>,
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
    let excess = total.saturating_sub(keep);
    let (mut oldest, mut to_go) = (sound(), 0..excess);
    oldest.read(|_, _| Ok(to_go.next().is_some()))?;
    let cuts = oldest.files.iter().filter(|(_, position)| excess > 0 && position.offset > 0);
    // First the receipt, so that no crash leaves a cut that looks like tampering.
    let claims = cuts.clone().map(|(path, position)| Claim::Trim {
        session: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        last: position.seq,
    });
    receipts::append(folders, claims.collect())?;
    for (path, position) in cuts {
        cut(path, position.offset).with_context(|| format!("cannot trim {}", path.display()))?;
    }
    Ok(Trimmed { dropped: excess, kept: total - excess, spared })
}

fn cut(path: &Path, offset: u64) -> Result<()> {
    let mut file = File::open(path)?;
    file.lock()?;
    let mut rest = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut rest)?;
    if rest.contains(&b'\n') { files::write(path, &rest, Access::Private) } else { files::remove_if_present(path) }
}
