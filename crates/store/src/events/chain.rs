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
    pub(super) head: Option<Digest>,
    /// A write failed, perhaps half-way through a line.
    is_torn: bool,
}

impl Chain {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, head: None, is_torn: false }
    }

    /// Once this returns, the line is with the system, and outlives the process however that ends.
    pub(super) fn append(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        let digest = Digest::of_bytes(&line);
        line.push(b'\n');
        if self.is_torn {
            line.insert(0, b'\n');
        }
        let (mut file, size) = self.lock_current()?;
        self.is_torn = true;
        file.write_all(&line)?;
        file.unlock()?;
        self.file = Some((file, size + line.len() as u64));
        (self.length, self.head, self.is_torn) = (self.length + 1, Some(digest), false);
        Ok(())
    }

    /// `trim` puts a shorter file in this one's place, under the same lock.
    fn lock_current(&mut self) -> io::Result<(File, u64)> {
        loop {
            let (file, size) = self.file.take().map_or_else(|| open(&self.path), Ok)?;
            file.lock()?;
            if fs::metadata(&self.path).is_ok_and(|current| current.len() == size) {
                return Ok((file, size));
            }
        }
    }
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    files::create_folder(path.parent().unwrap_or(path), Access::Private)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.read(true).append(true).create(true).open(path)?;
    let size = file.metadata()?.len();
    Ok((file, size))
}
