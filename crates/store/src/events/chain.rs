//! Appends to one guard's file. Each line holds the hash of the line before it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rugstop_contract::Digest;

use crate::files::{self, Access};

pub(super) struct Chain {
    pub(super) path: PathBuf,
    /// Opened at the first event, with the length that this guard has left it at.
    file: Option<(File, u64)>,
    pub(super) length: u64,
    /// The hash of the last line.
    pub(super) head: Option<Digest>,
    /// A write failed, and part of its line may still be there.
    is_torn: bool,
}

impl Chain {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, head: None, is_torn: false }
    }

    /// Once this returns, the system has the line, so it survives even if the process is killed.
    pub(super) fn append(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        if self.is_torn {
            line.insert(0, b'\n');
        }
        let (mut file, size) = self.lock_current()?;
        if let Err(error) = file.write_all(&line) {
            // Half a line amid the others would read as tampering.
            self.is_torn = self.is_torn || files::truncate(&self.path, size).is_err();
            return Err(error);
        }
        // The file is locked only while a line is written, so a guard that is suspended holds up no `trim`.
        drop(file.unlock());
        self.file = Some((file, size + line.len() as u64));
        self.head = Some(Digest::of_bytes(line.trim_ascii()));
        self.length += 1;
        self.is_torn = false;
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.file = None;
    }

    /// Locks the file, and opens it again if `trim` has replaced it with a shorter one.
    fn lock_current(&mut self) -> io::Result<(File, u64)> {
        loop {
            let (file, size) = self.file.take().map_or_else(|| open(&self.path), Ok)?;
            files::lock(&file, &self.path)?;
            if fs::metadata(&self.path).is_ok_and(|current| current.len() == size) {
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
