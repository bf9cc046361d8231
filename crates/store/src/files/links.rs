//! Files that have more than one name, as people who share a config between clients give them.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use super::RealPath;

/// Whether two paths lead to one file, by a symbolic or a hard link.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    one == other
        || one.real().is_ok_and(|real| other.real().is_ok_and(|other| real == other))
        || hard_linked(one).is_some_and(|file| hard_linked(other) == Some(file))
}

/// The device and the number of a regular file that has several hard links.
#[cfg(unix)]
pub(super) fn hard_linked(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().filter(|file| file.is_file() && file.nlink() > 1).map(|file| (file.dev(), file.ino()))
}

/// The standard library cannot count a file's links there.
#[cfg(not(unix))]
pub(super) fn hard_linked(_: &Path) -> Option<(u64, u64)> {
    None
}

/// Writes a text file in place, since a new file would leave its other names with the old text. It is first padded
/// with spaces, so that a full disk shows before any of the old text is gone.
pub(super) fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (mut file, length) = (File::options().write(true).open(path)?, fs::metadata(path)?.len());
    let padding = vec![b' '; bytes.len().saturating_sub(usize::try_from(length).unwrap_or(usize::MAX))];
    file.seek(io::SeekFrom::End(0))?;
    if let Err(error) = file.write_all(&padding).and_then(|()| file.sync_all()) {
        return file.set_len(length).and(Err(error));
    }
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}
