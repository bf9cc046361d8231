//! Reads all guards' events in order of time, holding one event of each file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rugstop_contract::{Digest, Limits, json};
use serde::{Deserialize, Serialize};

use super::logged::LoggedEvent;
use super::{VERSION, folder};
use crate::files::{self, Stamp};
use crate::warning::warn;
use crate::{Folders, refuse_newer};

/// Reads the events of all sessions in order of time, and remembers how far it got.
pub struct Reader {
    folder: PathBuf,
    left_out: Vec<String>,
    pub(crate) files: BTreeMap<PathBuf, Position>,
    /// The lines that were no event, by file.
    pub damaged: BTreeMap<PathBuf, usize>,
    /// Whether a file could not be read to its end. A warning named it, and the others were read.
    pub has_failed: bool,
}

/// How far a file has been read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) offset: u64,
    pub(crate) seq: u64,
    /// The digest of its first line, which a trim changes.
    start: Option<Digest>,
    /// Set once the file has been read to its end.
    #[serde(skip)]
    stamp: Option<Stamp>,
}

#[derive(Default)]
struct Cursor {
    path: PathBuf,
    file: Option<BufReader<File>>,
    position: Position,
    /// After a trim: the last event that was read before it.
    resume_after: u64,
    line: Vec<u8>,
    event: LoggedEvent,
}

impl Reader {
    pub fn new(folders: &Folders) -> Self {
        let (files, damaged) = Default::default();
        Self { left_out: Vec::new(), folder: folder(folders), files, damaged, has_failed: false }
    }

    pub(crate) fn without(self, sessions: Vec<String>) -> Self {
        Self { left_out: sessions, ..self }
    }

    /// Calls `take` with each event that is new since the last call, and with its line, until `take` returns `false`.
    pub fn read(&mut self, mut take: impl FnMut(&LoggedEvent, &[u8]) -> Result<bool>) -> Result<()> {
        self.read_with_positions(|event, line, _, _| take(event, line))
    }

    /// As [`Self::read`], and also gives each event's file and the position after it.
    pub(crate) fn read_with_positions(
        &mut self,
        mut take: impl FnMut(&LoggedEvent, &[u8], &Path, Position) -> Result<bool>,
    ) -> Result<()> {
        let (mut cursors, mut queue) = (Vec::new(), BinaryHeap::new());
        let mut paths = sessions(&self.folder)?;
        paths.retain(|session, _| !self.left_out.contains(session));
        for path in paths.into_values() {
            let (known, stamp) = (self.files.get(&path).copied().unwrap_or_default(), Some(files::stamp(&path)));
            if known.stamp == stamp {
                continue;
            }
            let position = Position { stamp, ..Position::default() };
            let mut cursor = Cursor { path, position, ..Cursor::default() };
            let resumed = cursor.resume(known).with_context(|| format!("cannot read {}", cursor.path.display()));
            let has_event = resumed.and_then(|()| self.advance(&mut cursor));
            if self.warn_on_error(has_event) {
                // There can be more files than a process may hold open, but few overlap in time.
                cursor.file = None;
                queue.push(cursor.sort_key(cursors.len()));
                cursors.push(cursor);
            }
        }
        while let Some(Reverse((_, index))) = queue.pop() {
            let cursor = &mut cursors[index];
            let position = Position { stamp: None, ..cursor.position };
            if !take(&cursor.event, &cursor.line, &cursor.path, position)? {
                break;
            }
            self.files.insert(cursor.path.clone(), position);
            let has_event = self.advance(cursor);
            if self.warn_on_error(has_event) {
                queue.push(cursor.sort_key(index));
            }
        }
        Ok(())
    }

    fn warn_on_error(&mut self, has_event: Result<bool>) -> bool {
        has_event.unwrap_or_else(|error| {
            warn(&format!("{error:#}"));
            self.has_failed = true;
            false
        })
    }

    /// Moves to the file's next event. A last line without its line break is still being written, or was torn.
    fn advance(&mut self, cursor: &mut Cursor) -> Result<bool> {
        while cursor.read_line().with_context(|| format!("cannot read {}", cursor.path.display()))? {
            let line = json::parse(&cursor.line, Limits::MAX_NESTING + 1).unwrap_or_default();
            refuse_newer(&line, VERSION).with_context(|| cursor.path.display().to_string())?;
            cursor.event = LoggedEvent::from_json(line);
            match (cursor.event.version, cursor.event.seq) {
                (Some(_), Some(seq)) => {
                    cursor.position.seq = seq;
                    if seq > cursor.resume_after {
                        return Ok(true);
                    }
                }
                _ if cursor.line.trim_ascii().is_empty() => {}
                _ => *self.damaged.entry(cursor.path.clone()).or_default() += 1,
            }
        }
        self.files.insert(cursor.path.clone(), cursor.position);
        cursor.file = None;
        Ok(false)
    }
}

impl Cursor {
    fn resume(&mut self, known: Position) -> io::Result<()> {
        let start = self.read_line()?.then(|| Digest::of_bytes(&self.line));
        let is_trimmed = start != known.start;
        self.position =
            Position { offset: if is_trimmed { 0 } else { known.offset }, start, seq: known.seq, ..self.position };
        self.resume_after = if is_trimmed { known.seq } else { 0 };
        self.file = None;
        Ok(())
    }

    fn sort_key(&self, index: usize) -> Reverse<(String, usize)> {
        Reverse((self.event.time.clone().unwrap_or_default(), index))
    }

    fn read_line(&mut self) -> io::Result<bool> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => match open_at(&self.path, self.position.offset) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
                file => closed.insert(file?),
            },
        };
        files::read_line(file, &mut self.line)?;
        let is_whole = self.line.ends_with(b"\n");
        self.position.offset += if is_whole { self.line.len() as u64 } else { 0 };
        Ok(is_whole)
    }
}

pub(crate) fn session_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Each guard's file, by its session.
pub(crate) fn sessions(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let named = |entry: fs::DirEntry| {
        Some((entry.file_name().to_string_lossy().strip_suffix(".jsonl")?.to_owned(), entry.path()))
    };
    // Opening a pipe would never end.
    Ok(entries.flatten().filter_map(named).filter(|(_, path)| path.is_file()).collect())
}

pub(crate) fn open_at(path: &Path, offset: u64) -> io::Result<BufReader<File>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(BufReader::new(file))
}
