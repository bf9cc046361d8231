//! A feed's folder: `feed.jsonl`, to which entries are only added, and the same as Atom.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rugstop_contract::{Digest, Kind, Limits, json, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Folders;
use crate::files::{self, Access, EditableFile};

const VERSION: u64 = 1;
const MAX_ATOM_ENTRIES: usize = 100;
const MAX_REVIEW: usize = 20_000;

/// What happened to the server that an [`Entry`] is about.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FeedEvent {
    /// It was captured for the first time.
    First,
    /// It has another contract, or another version.
    Changed,
    Unchecked,
    /// It answers again, and is as it was.
    Back,
}

/// One line of a feed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    version: u64,
    pub time: String,
    pub source: String,
    pub event: FeedEvent,
    pub title: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// Findings above `info`.
    pub counts: BTreeMap<Kind, usize>,
    /// As `--format json` has them.
    pub findings: Value,
    /// As a terminal shows them.
    pub review: String,
}

impl Entry {
    pub fn new(source: &str, event: FeedEvent, title: String) -> Self {
        let (time, source, findings) =
            (format!("{:.3}", jiff::Timestamp::now()), source.to_owned(), Value::Array(Vec::new()));
        let (from, to, counts, review) = Default::default();
        Self { version: VERSION, time, source, event, title, from, to, counts, findings, review }
    }
}

/// A feed as it was read from its folder.
pub struct Feed {
    folder: PathBuf,
    file: EditableFile,
    pub entries: Vec<Entry>,
}

impl Feed {
    /// Keeps another `rugstop feed` waiting until the result is dropped.
    pub fn lock_folder(folders: &Folders) -> Result<files::FolderLock> {
        files::lock_folder_for_slow_work(&folders.state.join("feed"))
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let file = EditableFile::read(&folder.join("feed.jsonl"))?;
        let parse = |line: &str| -> Result<Entry> {
            let value = json::parse(line.as_bytes(), Limits::MAX_NESTING + 8).map_err(|error| error.problem)?;
            crate::refuse_newer(&value, VERSION)?;
            Ok(serde_json::from_value(value)?)
        };
        let lines = file.text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let entries =
            lines.map(|(line, number)| parse(line).with_context(|| format!("{}: line {number}", file.path.display())));
        Ok(Self { folder: folder.to_owned(), entries: entries.collect::<Result<_>>()?, file })
    }

    pub fn append(mut self, new: &[Entry]) -> Result<()> {
        let mut lines = self.file.text.clone();
        lines += if lines.is_empty() || lines.ends_with('\n') { "" } else { "\n" };
        lines.extend(new.iter().map(json::line));
        if lines != self.file.text {
            self.file.replace(&lines)?;
        }
        self.entries.extend_from_slice(new);
        files::write(&self.folder.join("feed.atom"), atom(&self.entries).as_bytes(), Access::Usual)
    }
}

fn atom(entries: &[Entry]) -> String {
    // XML cannot hold these two characters, even escaped.
    let escaped = |raw: &str| {
        html_escape::encode_text(&text::visible(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
    };
    let id = |entry: &Entry| {
        format!("urn:rugstop:{}", Digest::of_bytes(format!("{} {}", entry.time, entry.source).as_bytes()))
    };
    let one = |entry: &Entry| {
        let content = if entry.review.is_empty() { &entry.title } else { &entry.review };
        let [title, time, content] = [&entry.title, &entry.time, &*text::shorten(content, MAX_REVIEW)].map(escaped);
        format!(
            "  <entry>\n    <id>{}</id>\n    <title>{title}</title>\n    <updated>{time}</updated>\n    <content type=\"text\">{content}</content>\n  </entry>\n",
            id(entry)
        )
    };
    let [own, updated] =
        [entries.first().map(id), entries.last().map(|last| escaped(&last.time))].map(Option::unwrap_or_default);
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<feed xmlns=\"http://www.w3.org/2005/Atom\">\n  <id>{own}:feed</id>\n  \
         <title>Changes in MCP servers</title>\n  <updated>{updated}</updated>\n  <author><name>rugstop</name></author>\n{}</feed>\n",
        entries.iter().rev().take(MAX_ATOM_ENTRIES).map(one).collect::<String>()
    )
}
