//! Appends to one guard's file. Each line holds the hash of the line before it.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rugstop_contract::Digest;

use crate::files::{self, Access};

/// Looking up the path costs as much as the write. A user who deletes the log may lose this much more of it.
const IN_PLACE_FOR: Duration = Duration::from_millis(5);

pub(super) struct Chain {
    pub(super) path: PathBuf,
    /// Opened at the first event, with the length that this guard has left it at.
    file: Option<(File, u64)>,
    seen_in_place: Option<Instant>,
    pub(super) length: u64,
    pub(super) head: Option<Digest>,
    /// A write failed, perhaps half-way through a line.
    is_torn: bool,
}

impl Chain {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, seen_in_place: None, length: 0, head: None, is_torn: false }
    }

    /// Once this returns, the line is with the system, and outlives the process however that ends.
    pub(super) fn append(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        let digest = Digest::of_bytes(&line);
        line.push(b'\n');
        if self.is_torn {
            line.insert(0, b'\n');
        }
        let (mut file, size) = self.lock_current()?;
        if let Err(error) = file.write_all(&line).and_then(|()| file.unlock()) {
            (self.is_torn, self.seen_in_place) = (true, None);
            return Err(error);
        }
        self.file = Some((file, size + line.len() as u64));
        (self.length, self.head, self.is_torn) = (self.length + 1, Some(digest), false);
        Ok(())
    }

    /// `trim` puts a new file in this one's place and empties the old, under the same lock.
    fn lock_current(&mut self) -> io::Result<(File, u64)> {
        loop {
            let (mut file, size) = self.file.take().map_or_else(|| open(&self.path), Ok)?;
            file.lock()?;
            let is_in_place = |size| fs::metadata(&self.path).is_ok_and(|current| current.len() == size);
            let was_just_seen = self.seen_in_place.is_some_and(|time| time.elapsed() < IN_PLACE_FOR);
            if file.seek(SeekFrom::End(0))? == size && (was_just_seen || is_in_place(size)) {
                self.seen_in_place = self.seen_in_place.filter(|_| was_just_seen).or_else(|| Some(Instant::now()));
                return Ok((file, size));
            }
            self.seen_in_place = None;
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
