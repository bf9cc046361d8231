//! Names what was done to a chain: the longest part that is in order is taken as real, and the rest is explained.

use std::collections::{BTreeMap, BTreeSet};

use rugstop_contract::Digest;
use serde::Serialize;

use super::segments::{MAX_SEGMENTS, Segment, Segments};

/// What was done to the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProblemKind {
    Edited,
    Inserted,
    Removed,
    Moved,
    /// The end of a chain is gone.
    Cut,
    /// A whole file is gone.
    Missing,
    Damaged,
    /// A receipt is forged or out of place.
    Receipt,
    /// The hash that was kept elsewhere is not here.
    Head,
}

/// One place in which the log is not as it was signed.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub session: Option<String>,
    /// The first entry concerned. An inserted line has only its `line`.
    pub seq: Option<u64>,
    pub line: Option<u64>,
    pub message: String,
}

/// What the receipts say of one session.
#[derive(Default)]
pub(super) struct Expected {
    /// The entries before this one were trimmed, or were gone before the first receipt.
    pub(super) first: u64,
    pub(super) trimmed: u64,
    pub(super) heads: BTreeMap<u64, Digest>,
    pub(super) is_closed: bool,
    /// The last entry that the receipt named by `--head` covers.
    pub(super) anchored: u64,
}

impl Expected {
    pub(super) fn start(&self) -> u64 {
        self.first.max(self.trimmed.saturating_add(1))
    }

    pub(super) fn end(&self) -> u64 {
        self.heads.last_key_value().map_or(0, |(seq, _)| *seq)
    }

    fn confirms(&self, piece: &Segment) -> Option<bool> {
        Some(*self.heads.get(&piece.entries?.1)? == piece.hash)
    }
}

impl Problem {
    pub(super) fn new(kind: ProblemKind, message: String) -> Self {
        Self { kind, session: None, seq: None, line: None, message }
    }

    pub(super) fn of_receipt(line: u64, cause: &str) -> Self {
        Self { line: Some(line), ..Self::new(ProblemKind::Receipt, format!("receipt {line}: {cause}")) }
    }

    fn of_entries(kind: ProblemKind, (first, last): (u64, u64), line: Option<u64>, what: &str) -> Self {
        let entries =
            if first == last { format!("entry {first} was") } else { format!("entries {first} to {last} were") };
        Self { kind, session: None, seq: Some(first), line, message: format!("{entries} {what}") }
    }
}

/// Explains what is wrong with a session. `matched` has the numbers of the signed entries whose hash was found.
pub(super) fn diagnose(segments: &Segments, expected: &Expected, matched: &BTreeSet<u64>) -> Vec<Problem> {
    if segments.all.len() > MAX_SEGMENTS {
        return vec![Problem::new(ProblemKind::Damaged, format!("it is broken in more than {MAX_SEGMENTS} places"))];
    }
    let pieces = segments.pieces();
    let order = in_order(&pieces, expected);
    let (mut problems, mut found_elsewhere) = (Vec::new(), Vec::new());
    let mut strays: BTreeSet<_> = (0..pieces.len()).filter(|index| !order.contains(index)).collect();
    let span = |index: usize| pieces[index].entries.unwrap_or_default();

    // A piece that is out of order was moved if nothing stands in its place, and it is linked to its old neighbours.
    strays.retain(|&index| {
        let (piece, mut taken) =
            (&pieces[index], order.iter().map(|&kept| span(kept)).chain(found_elsewhere.iter().copied()));
        let is_free = |(first, last): &(u64, u64)| taken.all(|(from, to)| to < *first || from > *last);
        let is_real = expected.confirms(piece) == Some(true) || pieces.iter().any(|next| next.prev == Some(piece.hash));
        let Some(entries) = piece.entries.filter(|_| is_real).filter(is_free) else { return true };
        found_elsewhere.push(entries);
        let what = format!("moved to line {}", piece.line);
        problems.push(Problem::of_entries(ProblemKind::Moved, entries, Some(piece.line), &what));
        false
    });
    found_elsewhere.sort_unstable();

    // The end of the file counts as one more piece.
    let mut next =
        if expected.heads.is_empty() { order.first().map_or(1, |&index| span(index).0) } else { expected.start() };
    for (position, after) in order.iter().copied().map(Some).chain([None]).enumerate() {
        let before = position.checked_sub(1).map(|position| order[position]);
        let stop = after.map_or(expected.end() + 1, |index| span(index).0);
        let between = before.unwrap_or(0)..after.unwrap_or(pieces.len());
        for (mut first, last) in gaps(next, stop, &found_elsewhere) {
            while let Some(&index) = strays.range(between.clone()).next().filter(|_| first <= last) {
                let line = pieces[index].line;
                problems.push(Problem::of_entries(ProblemKind::Edited, (first, first), Some(line), "edited"));
                strays.remove(&index);
                first += 1;
            }
            let (kind, what) = if after.is_some() {
                (ProblemKind::Removed, "removed")
            } else {
                (ProblemKind::Cut, "signed, and cut off")
            };
            if first <= last {
                problems.push(Problem::of_entries(kind, (first, last), None, what));
            }
        }
        next = after.map_or(next, |index| span(index).1 + 1);
    }
    for line in strays.iter().map(|&index| pieces[index].line) {
        let message = format!("line {line} was inserted");
        problems.push(Problem { line: Some(line), ..Problem::new(ProblemKind::Inserted, message) });
    }
    let kept = Vec::from_iter(order.iter().map(|&index| &pieces[index]));
    problems.extend(broken_links(&kept, expected));
    if problems.is_empty() {
        problems.extend(rewritten(&kept, expected, matched));
    }
    if problems.is_empty() && segments.is_torn && expected.is_closed {
        let message = "part of a line was inserted at its end, after its guard had ended".to_owned();
        problems.push(Problem { seq: Some(expected.end() + 1), ..Problem::new(ProblemKind::Inserted, message) });
    }
    problems.sort_by_key(|problem| problem.seq.or(problem.line));
    problems
}

/// The pieces, in the file's order, whose numbers rise and that have the most entries and links.
fn in_order(pieces: &[Segment], expected: &Expected) -> Vec<usize> {
    let mut best: Vec<(u64, Option<usize>)> = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let is_allowed = |(first, _): &(u64, u64)| !expected.is_closed || *first <= expected.end();
        let Some((first, last)) = piece.entries.filter(is_allowed) else {
            best.push((0, None));
            continue;
        };
        let earlier =
            (0..index).filter(|&other| best[other].0 > 0 && pieces[other].entries.is_some_and(|(_, to)| to < first));
        let follows = |other: usize| {
            Some(pieces[other].hash) == piece.prev && pieces[other].entries.is_some_and(|(_, to)| to + 1 == first)
        };
        let scored = earlier.map(|other| (best[other].0 + 2 * u64::from(follows(other)), Some(other)));
        let (score, from) = scored.max().unwrap_or_default();
        // What lies outside the signed range counts for less, so that a made-up number displaces nothing real.
        let weight = if (expected.start()..=expected.end()).contains(&first) { 8 } else { 3 };
        let anchors = u64::from(expected.confirms(piece) == Some(true)) + u64::from(first == expected.start());
        best.push((score + weight * (last - first + 1) + anchors, from));
    }
    let end = (0..best.len()).filter(|&index| best[index].0 > 0).max_by_key(|&index| best[index].0);
    let mut order = Vec::from_iter(std::iter::successors(end, |&index| best[index].1));
    order.reverse();
    order
}

/// The ranges from `first` and before `stop` that are in none of the sorted `taken`.
fn gaps(mut first: u64, stop: u64, taken: &[(u64, u64)]) -> Vec<(u64, u64)> {
    let mut gaps = Vec::new();
    for (from, to) in taken.iter().copied().filter(|(from, _)| *from < stop).chain([(stop, stop)]) {
        if first < from {
            gaps.push((first, from - 1));
        }
        first = first.max(to + 1);
    }
    gaps
}

/// An entry was edited if the next does not link to it, unless it is that one's link which was edited.
fn broken_links(kept: &[&Segment], expected: &Expected) -> Vec<Problem> {
    let is_unlinked = |index: usize| {
        let next = kept
            .get(index + 1)
            .filter(|next| next.entries.map(|(first, _)| first - 1) == kept[index].entries.map(|(_, last)| last));
        next.map(|next| next.prev != Some(kept[index].hash))
    };
    let is_suspect =
        |index: usize| expected.confirms(kept[index]).map(|holds| !holds).or(is_unlinked(index)) == Some(true);
    let is_single = |index: usize| kept[index].entries.is_some_and(|(first, last)| first == last);
    let mut edited = BTreeMap::new();
    for index in (0..kept.len()).filter(|&index| is_unlinked(index) == Some(true)) {
        let ((_, last), next) = (kept[index].entries.unwrap_or_default(), index + 1);
        if expected.confirms(kept[index]) == Some(true) {
            edited.insert(last + 1, (kept[next].line, "edited"));
        } else if is_single(next) && is_suspect(next) && expected.confirms(kept[index]).is_none() {
            edited.insert(last + 1, (kept[next].line, "edited, and perhaps the one before it"));
        } else {
            edited.entry(last).or_insert((kept[index].line, "edited"));
        }
    }
    edited
        .into_iter()
        .map(|(seq, (line, what))| Problem::of_entries(ProblemKind::Edited, (seq, seq), Some(line), what))
        .collect()
}

/// A chain that holds together, and is not the one that was signed.
fn rewritten(kept: &[&Segment], expected: &Expected, matched: &BTreeSet<u64>) -> Option<Problem> {
    let (_, last) = kept.last()?.entries?;
    let Some((&seq, _)) = expected.heads.range(expected.start()..).find(|(seq, _)| !matched.contains(seq)) else {
        let message = format!("the entries after {} were inserted, after its guard had ended", expected.end());
        return (expected.is_closed && last > expected.end())
            .then(|| Problem { seq: Some(expected.end() + 1), ..Problem::new(ProblemKind::Inserted, message) });
    };
    let since = matched.range(..seq).next_back().map_or(expected.start(), |intact| intact + 1);
    let doubt = if since < seq {
        format!("edited, or the chain was written anew from as early as entry {since}")
    } else {
        "edited".to_owned()
    };
    Some(Problem::of_entries(ProblemKind::Edited, (seq, seq), None, &doubt))
}
