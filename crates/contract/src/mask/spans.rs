//! Where two strings differ, and whether they differ only in masked spans.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{MAX_PER_STRING, MAX_SPAN, Mask, Pattern};

/// How far past a change two strings are compared, to choose between the spans that could hold it.
const LOOKAHEAD: usize = 3 * MAX_SPAN;

/// Where the sorted masks of `approved` stand in `seen`, if all the text between them is the same.
pub(super) fn places(masks: &[Mask], approved: &str, seen: &str) -> Option<Vec<Range<usize>>> {
    let first = approved.get(..masks.first()?.start)?;
    // A span may end at several offsets. For each offset at which the next can start, one list of earlier spans is
    // kept.
    let mut ways = BTreeMap::from([(seen.starts_with(first).then_some(first.len())?, Vec::new())]);
    for (index, mask) in masks.iter().enumerate() {
        let between = approved.get(mask.end()..masks.get(index + 1).map_or(approved.len(), |next| next.start))?;
        let mut next = BTreeMap::new();
        for (start, earlier) in ways {
            for end in start..=start + MAX_SPAN {
                let fits = !next.contains_key(&(end + between.len()))
                    && seen.get(end..).is_some_and(|rest| rest.starts_with(between))
                    && seen.get(start..end).is_some_and(|span| mask.pattern.matches(span));
                if fits {
                    let mut ranges = Vec::clone(&earlier);
                    ranges.push(start..end);
                    next.insert(end + between.len(), ranges);
                }
            }
        }
        ways = next;
    }
    ways.remove(&seen.len())
}

/// A span of the old string that could hold a change.
struct Candidate<'a> {
    span: Range<usize>,
    /// Where it ends in the new string.
    new_end: usize,
    /// `None` for a mask that is there already.
    pattern: Option<&'a Pattern>,
}

/// The spans of `old` that hold all its changes outside the `known` masks, each with a pattern that it matches both
/// before and after. `None` if some change has no such span.
pub(super) fn varying<'a>(
    old: &str,
    new: &str,
    known: &[&Mask],
    patterns: &'a [Pattern],
) -> Option<Vec<(Range<usize>, &'a Pattern)>> {
    let (mut spans, mut done, mut new_done) = (Vec::new(), 0, 0);
    for _ in 0..=MAX_PER_STRING {
        let same = agreement(&old.as_bytes()[done..], &new.as_bytes()[new_done..], usize::MAX);
        let (change, new_change) = (done + same, new_done + same);
        if (change, new_change) == (old.len(), new.len()) {
            return Some(spans);
        }
        let mut candidates = Vec::new();
        for back in 0..=same.min(MAX_SPAN) {
            let start = change - back;
            let fresh = patterns.iter().map(|pattern| (pattern, pattern.ends(old, start), Some(pattern)));
            let here = known.iter().filter(|mask| mask.start == start);
            for (matcher, ends, pattern) in fresh.chain(here.map(|mask| (&mask.pattern, vec![mask.end()], None))) {
                let new_ends = if ends.is_empty() { Vec::new() } else { matcher.ends(new, new_change - back) };
                let pairs = ends.iter().flat_map(|end| new_ends.iter().map(move |new_end| (*end, *new_end)));
                let holds_change = |&(end, new_end): &(usize, usize)| {
                    end >= change && new_end >= new_change && end + new_end > change + new_change
                };
                candidates.extend(pairs.filter(holds_change).map(|(end, new_end)| Candidate {
                    span: start..end,
                    new_end,
                    pattern,
                }));
            }
        }
        // Prefer the candidate after which the strings agree for longest, then an existing mask, then the widest span.
        let best = candidates.into_iter().max_by_key(|Candidate { span, new_end, pattern }| {
            let (rest, new_rest) = (&old.as_bytes()[span.end..], &new.as_bytes()[*new_end..]);
            let alike = agreement(rest, new_rest, (change + LOOKAHEAD).saturating_sub(span.end));
            (span.end + alike, alike == new_rest.len(), pattern.is_none(), span.len())
        })?;
        (done, new_done) = (best.span.end, best.new_end);
        spans.extend(best.pattern.map(|pattern| (best.span, pattern)));
    }
    None
}

/// For how many bytes two texts begin alike, up to `limit`.
fn agreement(one: &[u8], other: &[u8], limit: usize) -> usize {
    one.iter().zip(other).take(limit).take_while(|(a, b)| a == b).count()
}
