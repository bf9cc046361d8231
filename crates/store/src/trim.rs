//! Drops the oldest events, also from the files of guards that are running, and on a disk that is full.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::events::{LoggedEvent, Position, Reader, folder, session_of, sessions};
use crate::files::{self, Access};
use crate::receipts::{self, ProblemKind, ReceiptBody};
use crate::{Folders, export};

/// An empty file named `SESSION.LAST.trim` stands for a receipt for which the disk had no room yet.
const PENDING_RECEIPT: &str = ".trim";

/// What a trim did.
pub struct Trimmed {
    pub dropped: usize,
    pub kept: usize,
    /// The sessions that were left whole because they fail verification. A trim would destroy the proof.
    pub spared: Vec<String>,
    /// The collector and the position file of an export whose undelivered events were kept.
    pub held_by: Option<(String, PathBuf)>,
}

/// Keeps the newest `keep` events.
pub fn trim(folders: &Folders, keep: usize) -> Result<Trimmed> {
    let (trim, mut total) = (Trim::start(folders)?, 0_usize);
    trim.intact_events().read(|_, _| {
        total += 1;
        Ok(true)
    })?;
    let mut excess = total.saturating_sub(keep);
    let (dropped, held_by) = trim.drop_while(|_, _| {
        let is_excess = excess > 0;
        excess = excess.saturating_sub(1);
        is_excess
    })?;
    Ok(Trimmed { dropped, kept: total - dropped, spared: trim.spared, held_by })
}

/// A log that has been verified, and that nobody else trims meanwhile.
pub(crate) struct Trim<'a> {
    folders: &'a Folders,
    spared: Vec<String>,
    pub(crate) has_intact_receipts: bool,
    _lock: files::FolderLock,
}

impl<'a> Trim<'a> {
    pub(crate) fn start(folders: &'a Folders) -> Result<Self> {
        let lock = files::lock_folder_for_slow_work(&folder(folders))?;
        // If there is still no room, this trim may make some.
        drop(sign_pending(folders));
        let verification = receipts::verify(folders, None, None)?;
        let has_intact_receipts = verification.problems.iter().all(|problem| problem.kind != ProblemKind::Receipt);
        let spared = verification.chains.into_iter().filter(|chain| !chain.intact).map(|chain| chain.session).collect();
        Ok(Self { folders, spared, has_intact_receipts, _lock: lock })
    }

    fn intact_events(&self) -> Reader {
        Reader::new(self.folders).without(self.spared.clone())
    }

    /// The size of the sessions that may be trimmed.
    pub(crate) fn intact_bytes(&self) -> Result<u64> {
        let intact = sessions(&folder(self.folders))?.into_iter().filter(|(session, _)| !self.spared.contains(session));
        Ok(intact.map(|(_, path)| files::size(&path)).sum())
    }

    /// Drops events from the oldest on. Returns how many, and the export that needs the next one, if that was the limit.
    pub(crate) fn drop_while(
        &self,
        mut is_excess: impl FnMut(&LoggedEvent, &[u8]) -> bool,
    ) -> Result<(usize, Option<(String, PathBuf)>)> {
        let (mut oldest, undelivered) = (self.intact_events(), export::undelivered(self.folders));
        let (mut dropped, mut held_by) = (0, None);
        oldest.read_with_positions(|event, line, path, position| {
            if !is_excess(event, line) {
                return Ok(false);
            }
            held_by = undelivered(path, position.seq);
            dropped += usize::from(held_by.is_none());
            Ok(held_by.is_none())
        })?;
        let mut cuts = Vec::from_iter(oldest.files.iter().filter(|(_, position)| dropped > 0 && position.seq > 0));
        // A file that goes whole makes room for the copy of one that is shortened.
        cuts.sort_by_cached_key(|(path, position)| files::size(path).saturating_sub(position.offset));

        // First the receipts, so that no crash leaves a cut that looks like tampering.
        let claims =
            cuts.iter().map(|(path, position)| ReceiptBody::Trim { session: session_of(path), last: position.seq });
        match receipts::append(self.folders, claims.collect()) {
            Err(error) if files::is_disk_full(&error) => {
                for (path, position) in &cuts {
                    let note = path.with_extension(format!("{}{PENDING_RECEIPT}", position.seq));
                    File::create(&note).with_context(|| format!("cannot write {}", note.display()))?;
                }
            }
            signed => drop(signed?),
        }
        let cut_one = |(path, position): &(&PathBuf, &Position)| {
            cut(path, position.offset).with_context(|| format!("cannot trim {}", path.display()))
        };
        // The other files are still cut if one fails.
        let failures = Vec::from_iter(cuts.iter().filter_map(|one| cut_one(one).err()));
        sign_pending(self.folders).context("the events were dropped, but the receipt for that could not be written; free some disk space, and trim again")?;
        failures.into_iter().next().map_or(Ok((dropped, held_by)), Err)
    }
}

fn sign_pending(folders: &Folders) -> Result<()> {
    let pending = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (session, last) = name.strip_suffix(PENDING_RECEIPT)?.rsplit_once('.')?;
        Some((entry.path(), ReceiptBody::Trim { session: session.to_owned(), last: last.parse().ok()? }))
    };
    let (notes, claims): (Vec<_>, _) = folder(folders).read_dir()?.flatten().filter_map(pending).unzip();
    receipts::append(folders, claims)?;
    notes.iter().try_for_each(|note| files::remove_if_present(note))
}

/// Drops what the file has before `offset`, under the lock that its guard takes for each event.
fn cut(path: &Path, offset: u64) -> Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    files::lock(&file, path)?;
    let mut line = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    files::read_line(&mut io::BufReader::new(&file), &mut line)?;
    if !line.ends_with(b"\n") {
        return files::remove_if_present(path);
    }
    file.seek(SeekFrom::Start(offset))?;
    match files::write_with(path, Access::Private, |copy| Ok(io::copy(&mut file, copy)?)) {
        Err(error) if files::is_disk_full(&error) => Ok(move_to_start(&mut file, offset)?),
        copied => copied.map(drop),
    }
}

/// Shortens the file in place. That needs no free space, but is not atomic, so it is the last resort.
fn move_to_start(file: &mut File, offset: u64) -> io::Result<()> {
    let (mut buffer, mut moved) = (vec![0; 1 << 20], 0);
    loop {
        file.seek(SeekFrom::Start(offset + moved))?;
        let length = file.read(&mut buffer)?;
        if length == 0 {
            return file.set_len(moved);
        }
        file.seek(SeekFrom::Start(moved))?;
        file.write_all(&buffer[..length])?;
        moved += length as u64;
    }
}
