//! Masks: one short span of one approved string that may vary, such as a count or a time zone.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Definition, text};

const MAX_SPAN: usize = 64;

const NAMED: [(&str, &str); 3] = [
    ("number", r"[0-9]([0-9,.]{0,18}[0-9])?"),
    ("date", r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]{5,18}(Z|[+-][0-9:]{2,5})?)?"),
    (
        "timezone",
        "[A-Z]{3,4}|[A-Z]{3}[0-9][A-Z]{3}|\
         (Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Brazil|Canada|Chile|Etc|Europe|Indian|Mexico|Pacific|US)\
         (/[A-Z][A-Za-z0-9_+-]{1,15}){1,2}",
    ),
];

#[derive(Debug, thiserror::Error)]
pub enum MaskError {
    #[error("not a regular expression over ASCII: {0}")]
    Invalid(String),
    #[error("a mask must match at most {MAX_SPAN} characters: bound each repetition, as in [0-9]{{1,9}}")]
    Unbounded,
    #[error("a mask must not match free text: use classes without white space, such as [A-Za-z_/]")]
    TooWide,
    #[error("a mask needs a change in the text of an approved item")]
    NoTextChanged,
    #[error("the pattern does not explain the whole change: it covers one span of each changed string")]
    DoesNotCover,
    #[error("the pattern matches no whole word of the --span")]
    SpanUnfit,
    #[error("the --span stands twice in one string; add the words before or after the one that you mean")]
    SpanRepeated,
}

/// A regular expression that matches only short, printable spans.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: String,
    whole: Regex,
}

impl Pattern {
    pub fn named() -> impl Iterator<Item = (&'static str, &'static Self)> {
        static COMPILED: LazyLock<Vec<(&str, Pattern)>> =
            LazyLock::new(|| NAMED.iter().filter_map(|(name, _)| Some((*name, name.parse().ok()?))).collect());
        COMPILED.iter().map(|(name, pattern)| (*name, pattern))
    }

    fn matches(&self, span: &str) -> bool {
        span.bytes().all(|byte| matches!(byte, b' '..=b'~')) && self.whole.is_match(span.as_bytes())
    }

    fn widest_in(&self, quote: &str) -> Option<Range<usize>> {
        let ranges = (0..quote.len()).flat_map(|start| (1..=MAX_SPAN).map(move |length| start..start + length));
        let fits = |range: &Range<usize>| {
            quote.get(range.clone()).is_some_and(|span| is_whole(quote, range.clone()) && self.matches(span))
        };
        ranges.filter(fits).max_by_key(ExactSizeIterator::len)
    }
}

impl FromStr for Pattern {
    type Err = MaskError;

    fn from_str(text: &str) -> Result<Self, MaskError> {
        let source = NAMED.iter().find(|(name, _)| *name == text).map_or(text, |(_, source)| source);
        let hir = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(source);
        let hir = hir.map_err(|error| MaskError::Invalid(error.to_string()))?;
        if hir.properties().maximum_len().is_none_or(|length| length > MAX_SPAN) {
            return Err(MaskError::Unbounded);
        }
        if has_class_with_space(&hir) {
            return Err(MaskError::TooWide);
        }
        let whole = RegexBuilder::new(&format!(r"\A(?:{source})\z")).unicode(false).build();
        Ok(Self { source: source.to_owned(), whole: whole.map_err(|error| MaskError::Invalid(error.to_string()))? })
    }
}

fn has_class_with_space(hir: &Hir) -> bool {
    match hir.kind() {
        // A choice of a few separators, as in `[T ]`, cannot spell anything.
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().any(|range| (range.start()..=range.end()).contains(&b' '))
                && class.iter().flat_map(|range| range.start()..=range.end()).filter(u8::is_ascii_alphabetic).count()
                    > 4
        }
        kind => kind.subs().iter().any(has_class_with_space),
    }
}

impl TryFrom<String> for Pattern {
    type Error = MaskError;

    fn try_from(text: String) -> Result<Self, MaskError> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mask {
    /// A JSON pointer to the string.
    pub(crate) at: String,
    /// The span's offset in the approved string, in bytes.
    start: usize,
    span: String,
    pattern: Pattern,
}

impl Mask {
    /// A mask for each string whose whole change the pattern explains.
    pub(crate) fn over_changes(approved: &Definition, seen: &Definition, pattern: &Pattern) -> Vec<Self> {
        let mask = |(at, old): (String, &str)| {
            let new = string_at(seen, &at).filter(|new| *new != old)?;
            let range = varying_span(old, new, pattern)?;
            Some(Self { at, start: range.start, span: old[range].to_owned(), pattern: pattern.clone() })
        };
        strings(approved.value()).into_iter().filter_map(mask).collect()
    }

    /// A mask in each string that has `quote` as whole words, over the part of it that the pattern matches.
    pub(crate) fn over_quote(approved: &Definition, quote: &str, pattern: &Pattern) -> Result<Vec<Self>, MaskError> {
        let span = pattern.widest_in(quote).ok_or(MaskError::SpanUnfit)?;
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
        if masks.is_empty() {
            return Cow::Borrowed(seen.value());
        }
        let mut value = seen.value().clone();
        copy_strings(masks.iter().filter(|mask| mask.moved(approved, seen).is_some()), approved, &mut value);
        Cow::Owned(value)
    }

    /// `approved`, with the text of `seen` in each string that varies only as a mask allows.
    pub(crate) fn apply(masks: &[Self], approved: &Definition, seen: &Definition) -> Value {
        let mut value = approved.value().clone();
        copy_strings(masks.iter().filter(|mask| mask.moved(approved, seen).is_some()), seen, &mut value);
        value
    }

    /// This mask as it would stand on `seen`, if that string varies only as allowed.
    pub(crate) fn moved(&self, approved: &Definition, seen: &Definition) -> Option<Self> {
        let (before, after) = self.surroundings(approved)?;
        let span = string_at(seen, &self.at)?.strip_prefix(before)?.strip_suffix(after)?;
        self.pattern.matches(span).then(|| Self { span: span.to_owned(), ..self.clone() })
    }

    pub(crate) fn fits(&self, approved: &Definition) -> bool {
        self.surroundings(approved).is_some()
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

/// Whether the range cuts no word or number in two, as `5` would cut `50` and `1.5`.
fn is_whole(text: &str, range: Range<usize>) -> bool {
    fn is_cut(edge: Option<char>, mut outside: impl Iterator<Item = char>) -> bool {
        match (edge, outside.next(), outside.next()) {
            (Some('0'..='9'), Some('.' | ','), Some('0'..='9')) => true,
            (Some(edge), Some(next), _) => edge.is_ascii_alphanumeric() && next.is_ascii_alphanumeric(),
            _ => false,
        }
    }
    let span = &text[range.clone()];
    !is_cut(span.chars().next(), text[..range.start].chars().rev())
        && !is_cut(span.chars().next_back(), text[range.end..].chars())
}

fn copy_strings<'a>(masks: impl Iterator<Item = &'a Mask>, from: &Definition, to: &mut Value) {
    for mask in masks {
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

/// The widest span of `old` that holds the whole change and matches the pattern before and after it.
fn varying_span(old: &str, new: &str, pattern: &Pattern) -> Option<Range<usize>> {
    let prefix = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let suffix = old.bytes().rev().zip(new.bytes().rev()).take_while(|(a, b)| a == b).count();
    let suffix = suffix.min(old.len().min(new.len()) - prefix);
    let starts = prefix.saturating_sub(MAX_SPAN)..=prefix;
    let cuts = starts.flat_map(|start| (suffix.saturating_sub(MAX_SPAN)..=suffix).map(move |tail| (start, tail)));
    let fits = |text: &str, start: usize, tail: usize| {
        text.get(start..text.len() - tail).is_some_and(|span| span.len() <= MAX_SPAN && pattern.matches(span))
    };
    let fitting = cuts.filter(|&(start, tail)| fits(old, start, tail) && fits(new, start, tail));
    fitting.map(|(start, tail)| start..old.len() - tail).max_by_key(ExactSizeIterator::len)
}
