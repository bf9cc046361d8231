//! Masks: short spans of an approved string that may vary, such as counts or a time zone.

mod pattern;
mod spans;
mod zones;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

pub use pattern::Pattern;
use pattern::is_whole;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zones::with_zones;

use crate::{Definition, text};

const MAX_SPAN: usize = 64;
const MAX_PER_STRING: usize = 32;
/// The most letters and time zones that one definition's masks may leave open. More could spell an instruction.
const HARMLESS_LETTERS: usize = 12;
const HARMLESS_ZONES: usize = 3;

/// Why a mask cannot be set.
#[derive(Debug, thiserror::Error)]
pub enum MaskError {
    #[error("not a regular expression over ASCII: {0}")]
    Invalid(String),
    #[error("a mask must match at most {MAX_SPAN} characters: bound each repetition, as in [0-9]{{1,9}}")]
    Unbounded,
    #[error("a mask must not match free text: use classes without white space, such as [A-Za-z_/]")]
    TooWide,
    #[error("there is nothing to mask, because the text of no approved item has changed")]
    NoTextChanged,
    #[error("the pattern does not explain the whole change: it must match each span that changed, before and after")]
    DoesNotCover,
    #[error("one string can have at most {MAX_PER_STRING} masks")]
    TooMany,
    #[error("the pattern matches no whole word of the --span")]
    SpanUnfit,
    #[error("the --span stands twice in one string; add the words before or after the one that you mean")]
    SpanRepeated,
}

/// A span of an approved string that may change to anything that its pattern matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mask {
    /// A JSON pointer to the string.
    pub(crate) at: String,
    /// The span's offset in the approved string, in bytes.
    start: usize,
    span: String,
    pub(crate) pattern: Pattern,
}

impl Mask {
    /// The masks that `known` lacks, for each string whose whole change they and the patterns explain.
    pub(crate) fn over_changes(
        known: &[Self],
        approved: &Definition,
        seen: &Definition,
        patterns: &[Pattern],
    ) -> Vec<Self> {
        let known = with_zones(known, approved, seen);
        let masks = |(at, old): (String, &str)| {
            let new = string_at(seen, &at).filter(|new| *new != old)?;
            let known = Vec::from_iter(known.iter().filter(|mask| mask.at == at));
            let mask = |(range, pattern): (Range<usize>, &Pattern)| Self {
                at: at.clone(),
                start: range.start,
                span: old[range].to_owned(),
                pattern: pattern.clone(),
            };
            Some(Vec::from_iter(spans::varying(old, new, &known, patterns)?.into_iter().map(mask)))
        };
        strings(approved.value()).into_iter().filter_map(masks).flatten().collect()
    }

    /// Adds masks, each in the place of any that it overlaps, and keeps all in order.
    pub(crate) fn add(all: &mut Vec<Self>, new: Vec<Self>) -> Result<(), MaskError> {
        all.retain(|old| !new.iter().any(|new| new.overlaps(old)));
        all.extend(new);
        Self::sort(all);
        if by_string(all).any(|masks| masks.len() > MAX_PER_STRING) { Err(MaskError::TooMany) } else { Ok(()) }
    }

    pub(crate) fn sort(all: &mut [Self]) {
        all.sort_by(|a, b| (&a.at, a.start).cmp(&(&b.at, b.start)));
    }

    fn end(&self) -> usize {
        self.start.saturating_add(self.span.len())
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.at == other.at && (self.start == other.start || (self.start < other.end() && other.start < self.end()))
    }

    /// A mask in each string that has `quote` as whole words, over the widest part of it that a pattern matches.
    pub(crate) fn over_quote(approved: &Definition, quote: &str, patterns: &[Pattern]) -> Result<Vec<Self>, MaskError> {
        let spans = patterns.iter().filter_map(|pattern| Some((pattern.widest_in(quote)?, pattern)));
        let (span, pattern) = spans.max_by_key(|(span, _)| span.len()).ok_or(MaskError::SpanUnfit)?;
        let mask = |(at, text): (String, &str)| {
            let mut places = text.match_indices(quote).filter(|(start, _)| is_whole(text, *start..start + quote.len()));
            let start = places.next()?.0 + span.start;
            let mask = Self { at, start, span: quote[span.clone()].to_owned(), pattern: pattern.clone() };
            Some(if places.next().is_none() { Ok(mask) } else { Err(MaskError::SpanRepeated) })
        };
        strings(approved.value()).into_iter().filter_map(mask).collect()
    }

    /// The span in brackets, with a few words on each side.
    pub(crate) fn in_context(&self, approved: &Definition) -> String {
        let (before, after) = self.surroundings(approved).unwrap_or_default();
        let start = before.floor_char_boundary(before.len().saturating_sub(30));
        format!("{}{}[{}]{}", if start > 0 { "…" } else { "" }, &before[start..], self.span, text::shorten(after, 30))
    }

    /// `seen`, with the approved text back in each string that varies only as a mask allows.
    pub(crate) fn undo<'a>(masks: &[Self], approved: &Definition, seen: &'a Definition) -> Cow<'a, Value> {
        let masks = with_zones(masks, approved, seen);
        if masks.is_empty() {
            return Cow::Borrowed(seen.value());
        }
        let mut value = seen.value().clone();
        copy_strings(&Self::moved(&masks, approved, seen), approved, &mut value);
        Cow::Owned(value)
    }

    /// `approved`, with the text of `seen` in each string that varies only as a mask allows.
    pub(crate) fn apply(masks: &[Self], approved: &Definition, seen: &Definition) -> Value {
        let mut value = approved.value().clone();
        copy_strings(&Self::moved(&with_zones(masks, approved, seen), approved, seen), seen, &mut value);
        value
    }

    /// The masks as they would stand on `seen`, in each string that varies only as they allow.
    pub(crate) fn moved(masks: &[Self], approved: &Definition, seen: &Definition) -> Vec<Self> {
        let moved = |masks: &[Self]| {
            let at = &masks.first()?.at;
            let new = string_at(seen, at)?;
            let places = spans::places(masks, string_at(approved, at)?, new)?;
            let moved = |(mask, place): (&Self, Range<usize>)| Self {
                start: place.start,
                span: new[place].to_owned(),
                ..mask.clone()
            };
            Some(Vec::from_iter(masks.iter().zip(places).map(moved)))
        };
        by_string(masks).filter_map(moved).flatten().collect()
    }

    /// The patterns of the masks by which, taken together, a server could add words to a definition.
    pub(crate) fn wordy(masks: &[Self]) -> impl Iterator<Item = &str> {
        let is_zone = |pattern: &Pattern| pattern.name() == Some("timezone");
        let letters = |pattern: &Pattern| if pattern.name().is_some() { 0 } else { pattern.most_letters() };
        let patterns = masks.iter().map(|mask| &mask.pattern);
        let has_many_zones = patterns.clone().filter(|pattern| is_zone(pattern)).count() > HARMLESS_ZONES;
        let has_many_letters = patterns.clone().map(letters).sum::<usize>() > HARMLESS_LETTERS;
        patterns
            .filter(move |pattern| (has_many_zones && is_zone(pattern)) || (has_many_letters && letters(pattern) > 0))
            .map(|pattern| pattern.source.as_str())
    }

    /// Whether each of the sorted masks matches its span in the definition, and none overlap.
    pub(crate) fn fit(masks: &[Self], approved: &Definition) -> bool {
        masks.iter().all(|mask| mask.surroundings(approved).is_some())
            && masks.is_sorted_by(|mask, next| !mask.overlaps(next))
            && by_string(masks).all(|masks| masks.len() <= MAX_PER_STRING)
    }

    fn surroundings<'a>(&self, approved: &'a Definition) -> Option<(&'a str, &'a str)> {
        let (before, rest) = string_at(approved, &self.at)?.split_at_checked(self.start)?;
        Some((before, rest.strip_prefix(&self.span)?))
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` in {} may now be anything that matches `{}`", self.span, self.at, self.pattern.source)
    }
}

fn by_string(sorted: &[Mask]) -> impl Iterator<Item = &[Mask]> {
    sorted.chunk_by(|a, b| a.at == b.at)
}

fn copy_strings(masks: &[Mask], from: &Definition, to: &mut Value) {
    for mask in by_string(masks).filter_map(<[Mask]>::first) {
        if let Some(text) = to.pointer_mut(&mask.at) {
            *text = string_at(from, &mask.at).into();
        }
    }
}

fn string_at<'a>(definition: &'a Definition, pointer: &str) -> Option<&'a str> {
    definition.value().pointer(pointer)?.as_str()
}

/// Every string in a value, with its JSON pointer.
fn strings(value: &Value) -> Vec<(String, &str)> {
    let children: Vec<(String, &Value)> = match value {
        Value::String(text) => return vec![(String::new(), text)],
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.replace('~', "~0").replace('/', "~1"), member)).collect()
        }
        _ => Vec::new(),
    };
    let below = |(step, child)| strings(child).into_iter().map(move |(rest, text)| (format!("/{step}{rest}"), text));
    children.into_iter().flat_map(below).collect()
}
