//! Appends to one guard's file. Each line holds the hash of the line before it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rugstop_contract::Digest;

use crate::files::{self, Access};

/// Locking the file and looking up its path cost more than a write, so a burst of events shares them.
/// A user who deletes the log may lose this much more of it.
const BURST: Duration = Duration::from_millis(20);

pub(super) struct Chain {
    pub(super) path: PathBuf,
    /// Opened at the first event, with the length that this guard has left it at.
    file: Option<(File, u64)>,
    /// When the file was last found in its place, if it has been locked since.
    held_since: Option<Instant>,
    pub(super) length: u64,
    head: Option<Digest>,
    /// The last line, until it has been hashed. A call need not wait for that.
    unhashed: Option<Vec<u8>>,
    /// A write failed, and part of its line may still be there.
    is_torn: bool,
}

impl Chain {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, held_since: None, length: 0, head: None, unhashed: None, is_torn: false }
    }

    /// Once this returns, the line is with the system, and outlives the process however that ends.
    pub(super) fn append(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        if self.is_torn {
            line.insert(0, b'\n');
        }
        let (mut file, size) = match self.file.take_if(|_| self.held_since.is_some_and(|time| time.elapsed() < BURST)) {
            Some(held) => held,
            None => self.lock_current()?,
        };
        if let Err(error) = file.write_all(&line) {
            // Half a line amid the others would read as tampering.
            (self.is_torn, self.held_since) = (self.is_torn || files::truncate(&self.path, size).is_err(), None);
            return Err(error);
        }
        self.file = Some((file, size + line.len() as u64));
        (self.length, self.unhashed, self.is_torn) = (self.length + 1, Some(line), false);
        // There, a lock also keeps readers out.
        if cfg!(windows) {
            self.release();
        }
        Ok(())
    }

    pub(super) fn head(&mut self) -> Option<Digest> {
        self.head = self.unhashed.take().map(|line| Digest::of_bytes(line.trim_ascii())).or(self.head);
        self.head
    }

    pub(super) fn close(&mut self) {
        (self.file, self.held_since) = (None, None);
    }

    /// Lets a waiting `trim` have the file.
    pub(super) fn release(&mut self) {
        if let Some(((file, _), _)) = self.file.as_ref().zip(self.held_since.take()) {
            drop(file.unlock());
        }
    }

    /// `trim` puts a shorter file in this one's place, under the same lock.
    fn lock_current(&mut self) -> io::Result<(File, u64)> {
        self.release();
        loop {
            let (file, size) = self.file.take().map_or_else(|| open(&self.path), Ok)?;
            file.lock()?;
            if fs::metadata(&self.path).is_ok_and(|current| current.len() == size) {
                self.held_since = Some(Instant::now());
                return Ok((file, size));
            }
        }
    }
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    files::create_folder(path.parent().unwrap_or(path), Access::Private)?;
    let file = files::private().read(true).append(true).create(true).open(path)?;
    let size = file.metadata()?.len();
    Ok((file, size))
}
