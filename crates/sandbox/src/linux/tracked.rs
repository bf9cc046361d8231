//! Whether a file is as git has it. The server could then read the same text from the repository.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use super::layout::{Layout, Zone};
use super::{paths, repositories};

const MAX_INDEX_BYTES: u64 = 128 << 20;
/// In an entry of the index, the times, ids and size before the hash.
const STATUS_BYTES: usize = 40;
const HAS_MORE_FLAGS: u8 = 0x40;

/// What git knows of a file.
pub(super) enum Tracked {
    No,
    /// The index has this hash for it.
    Edited {
        hash: Vec<u8>,
    },
    Unchanged {
        text: Vec<u8>,
    },
}

/// Reads the index of each repository once, so make a new one for each occasion.
#[derive(Default)]
pub(super) struct Indexes(HashMap<PathBuf, Option<Vec<u8>>>);

impl Indexes {
    /// Asks the nearest repository above a resolved path, if the server can read that.
    pub(super) fn look_up(&mut self, path: &Path, layout: &Layout) -> Tracked {
        let mut folders = path.ancestors().skip(1).take_while(|folder| layout.zone(folder) >= Zone::Read);
        let found = folders.find_map(|top| Some((repositories::git_folder(top)?, path.strip_prefix(top).ok()?)));
        let Some((own, name)) = found else { return Tracked::No };
        let index = self.0.entry(own).or_insert_with_key(|own| read_index(own, layout));
        index.as_ref().map_or(Tracked::No, |index| compare(index, name, path))
    }
}

/// `name` is the file's path within the repository.
fn compare(index: &[u8], name: &Path, path: &Path) -> Tracked {
    for algorithm in [&SHA1_FOR_LEGACY_USE_ONLY, &SHA256] {
        let Some(hash) = hash_of(index, name.as_os_str().as_bytes(), algorithm.output_len()) else { continue };
        let has_hash = |text: &[u8]| {
            digest(algorithm, &[format!("blob {}\0", text.len()).as_bytes(), text].concat()).as_ref() == hash
        };
        // Git may have changed the ends of its lines.
        let is_same = |text: &Vec<u8>| {
            has_hash(text) || str::from_utf8(text).is_ok_and(|text| has_hash(text.replace("\r\n", "\n").as_bytes()))
        };
        let text = path.is_file().then(|| paths::read(path).ok()).flatten();
        return text
            .filter(is_same)
            .map_or_else(|| Tracked::Edited { hash: hash.to_owned() }, |text| Tracked::Unchanged { text });
    }
    Tracked::No
}

fn read_index(own: &Path, layout: &Layout) -> Option<Vec<u8>> {
    let index = paths::follow(&own.join("index"))?.path;
    (layout.zone(&index) >= Zone::Read && index.is_file()).then_some(())?;
    let file = File::from(paths::open(&index, OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty()).ok()?);
    let mut bytes = Vec::new();
    file.take(MAX_INDEX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Reads versions 2 to 4 of the index. Only the first entry for a name counts, so that a server which writes the index
/// can try no more than one guess of the text at a time.
fn hash_of<'a>(index: &'a [u8], wanted: &[u8], hash_bytes: usize) -> Option<&'a [u8]> {
    let (&[_, _, _, version], rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let mut name = Vec::<u8>::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let (hash, flags) = rest.get(STATUS_BYTES..)?.split_at_checked(hash_bytes)?;
        let mut at = STATUS_BYTES + hash_bytes + if flags.first()? & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let mut dropped = name.len();
        if version == 4 {
            // It starts with the name before it, less this many bytes.
            let length = rest.get(at..)?.iter().take(3).position(|byte| *byte < 0x80)? + 1;
            dropped = rest[at..at + length].iter().fold(0, |sum, byte| (sum << 7) + usize::from(byte & 0x7f) + 1) - 1;
            at += length;
        }
        let own = rest.get(at..)?.split(|byte| *byte == 0).next()?;
        name.truncate(name.len().checked_sub(dropped)?);
        name.extend(own);
        if name == wanted {
            return Some(hash);
        }
        let end = at + own.len() + 1;
        rest = rest.get(if version == 4 { end } else { end.next_multiple_of(8) }..)?;
    }
    None
}
