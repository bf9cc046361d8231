//! Drops the oldest events, also from the files of guards that are running.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};

use super::{Reader, folder};
use crate::Folders;
use crate::files::{self, Access};

/// Returns how many events went, and how many stay.
pub fn trim(folders: &Folders, keep: usize) -> Result<(usize, usize)> {
    let _turn = files::take_turn(&folder(folders))?;
    let mut total: usize = 0;
    Reader::new(folders).read(|_, _| {
        total += 1;
        Ok(true)
    })?;
    let excess = total.saturating_sub(keep);
    let (mut oldest, mut to_go) = (Reader::new(folders), 0..excess);
    oldest.read(|_, _| Ok(to_go.next().is_some()))?;
    for (path, position) in oldest.files.iter().filter(|(_, position)| excess > 0 && position.offset > 0) {
        cut(path, position.offset).with_context(|| format!("cannot trim {}", path.display()))?;
    }
    Ok((excess, total - excess))
}

fn cut(path: &Path, offset: u64) -> Result<()> {
    let mut file = File::open(path)?;
    file.lock()?;
    let mut rest = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut rest)?;
    if rest.contains(&b'\n') { files::write(path, &rest, Access::Private) } else { files::remove_if_present(path) }
}
