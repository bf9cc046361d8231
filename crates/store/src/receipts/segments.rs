//! Reduces a session's file to its unbroken segments. An intact file has exactly one.

use std::borrow::Cow;

use rugstop_contract::Digest;
use serde::Deserialize;

/// Past this, a chain is called damaged as a whole.
pub(super) const MAX_SEGMENTS: usize = 500;

/// Lines that follow each other, by their numbers and by their hashes.
#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// Where it starts in the file.
    pub(super) line: u64,
    /// Its first and last entry. `None` for one line that is no entry, or contradicts itself.
    pub(super) entries: Option<(u64, u64)>,
    /// What its first entry says came before.
    pub(super) prev: Option<Digest>,
    /// The hash of its last line.
    pub(super) hash: Digest,
    /// The last entry's own `prev_hash`, and its line.
    pub(super) last: (Option<Digest>, u64),
}

#[derive(Deserialize)]
struct Link<'a> {
    seq: u64,
    #[serde(borrow)]
    session: Cow<'a, str>,
    #[serde(borrow)]
    prev_hash: Option<Cow<'a, str>>,
}

#[derive(Default)]
pub(super) struct Segments {
    pub(super) all: Vec<Segment>,
    lines: u64,
    /// The last line has no line break.
    pub(super) is_torn: bool,
}

impl Segments {
    /// Returns the entry's number, if it has one, and its hash.
    pub(super) fn add(&mut self, line: &[u8], session: &str) -> Option<(u64, Digest)> {
        self.lines += 1;
        let text = Some(line.trim_ascii()).filter(|text| !text.is_empty())?;
        self.is_torn = !line.ends_with(b"\n");
        if self.is_torn || self.all.len() > MAX_SEGMENTS {
            return None;
        }
        let link = serde_json::from_slice::<Link>(text).ok().filter(|link| link.session == session);
        let prev = link.as_ref().and_then(|link| Digest::parse(link.prev_hash.as_ref()?));
        // No log gets near this number, and below it no sum overflows.
        let mut seq =
            link.map(|link| link.seq).filter(|seq| (1..1 << 53).contains(seq) && (*seq == 1) == prev.is_none());
        let (hash, last) = (Digest::of_bytes(text), (prev, self.lines));
        if let Some(segment) = self.all.last_mut().filter(|segment| Some(segment.hash) == prev)
            && let Some((first, before)) = segment.entries
        {
            if seq == Some(before + 1) {
                (segment.entries, segment.hash, segment.last) = (Some((first, before + 1)), hash, last);
                return Some((before + 1, hash));
            }
            seq = None;
        }
        self.all.push(Segment { line: self.lines, entries: seq.map(|seq| (seq, seq)), prev, hash, last });
        Some((seq?, hash))
    }

    /// Each segment with its last entry apart, since a forged entry can link to a real segment and so join it.
    pub(super) fn pieces(&self) -> Vec<Segment> {
        let split = |segment: &Segment| match (segment.entries, segment.last) {
            (Some((first, last)), (Some(before), line)) if first < last => vec![
                Segment { entries: Some((first, last - 1)), hash: before, ..segment.clone() },
                Segment { entries: Some((last, last)), prev: Some(before), line, ..segment.clone() },
            ],
            _ => vec![segment.clone()],
        };
        self.all.iter().flat_map(split).collect()
    }
}
