//! What a masked span may be.

use std::ops::Range;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, ClassBytes, Hir, HirKind};
use serde::{Deserialize, Serialize};

use super::{MAX_SPAN, MaskError};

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

/// A regular expression that matches only short, printable spans.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    pub(super) source: String,
    whole: Regex,
    /// Matches a text that begins with a match, which rules out most places quickly.
    opening: Regex,
    /// A further test that a match must pass.
    condition: fn(&str) -> bool,
}

impl Pattern {
    pub fn named() -> &'static [Self] {
        static COMPILED: LazyLock<Vec<Pattern>> =
            LazyLock::new(|| NAMED.iter().filter_map(|(name, _)| name.parse().ok()).collect());
        &COMPILED
    }

    /// Its name, if it is one of the named ones.
    pub fn name(&self) -> Option<&'static str> {
        NAMED.iter().find(|(_, source)| *source == self.source).map(|(name, _)| *name)
    }

    pub(super) fn only(self, condition: fn(&str) -> bool) -> Self {
        Self { condition, ..self }
    }

    /// How many letters a match can have.
    pub(super) fn most_letters(&self) -> usize {
        parse(&self.source).map_or(MAX_SPAN, |hir| most_letters(&hir))
    }

    /// Where a match that begins at `start` can end.
    pub(super) fn ends(&self, text: &str, start: usize) -> Vec<usize> {
        let window = text.as_bytes().get(start..text.len().min(start + MAX_SPAN));
        if !window.is_some_and(|window| self.opening.is_match(window)) {
            return Vec::new();
        }
        (start..=start + MAX_SPAN).filter(|end| text.get(start..*end).is_some_and(|span| self.matches(span))).collect()
    }

    pub(super) fn matches(&self, span: &str) -> bool {
        span.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            && self.whole.is_match(span.as_bytes())
            && (self.condition)(span)
    }

    pub(super) fn widest_in(&self, quote: &str) -> Option<Range<usize>> {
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
        let hir = parse(source)?;
        if hir.properties().maximum_len().is_none_or(|length| length > MAX_SPAN) {
            return Err(MaskError::Unbounded);
        }
        if has_class_with_space(&hir) {
            return Err(MaskError::TooWide);
        }
        let anchored = |end: &str| {
            let regex = RegexBuilder::new(&format!(r"\A(?:{source}){end}")).unicode(false).build();
            regex.map_err(|error| MaskError::Invalid(error.to_string()))
        };
        Ok(Self { source: source.to_owned(), whole: anchored(r"\z")?, opening: anchored("")?, condition: |_| true })
    }
}

fn parse(source: &str) -> Result<Hir, MaskError> {
    let hir = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(source);
    hir.map_err(|error| MaskError::Invalid(error.to_string()))
}

/// A class of hexadecimal digits, as in a commit's hash, spells nothing and is not counted.
fn most_letters(hir: &Hir) -> usize {
    let spells = |letter: char| matches!(letter, 'g'..='z' | 'G'..='Z');
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.iter().filter(|byte| byte.is_ascii_alphabetic()).count(),
        HirKind::Class(Class::Bytes(class)) => bytes_of(class).map(char::from).any(spells).into(),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().flat_map(|range| range.start()..=range.end()).any(spells).into()
        }
        HirKind::Repetition(repeated) => {
            most_letters(&repeated.sub).saturating_mul(repeated.max.map_or(MAX_SPAN, |max| max as usize))
        }
        HirKind::Alternation(choices) => choices.iter().map(most_letters).max().unwrap_or(0),
        kind => kind.subs().iter().map(most_letters).sum(),
    }
}

fn has_class_with_space(hir: &Hir) -> bool {
    match hir.kind() {
        // A choice of a few separators, as in `[T ]`, cannot spell anything.
        HirKind::Class(Class::Bytes(class)) => {
            bytes_of(class).any(|byte| byte == b' ') && bytes_of(class).filter(u8::is_ascii_alphabetic).count() > 4
        }
        kind => kind.subs().iter().any(has_class_with_space),
    }
}

fn bytes_of(class: &ClassBytes) -> impl Iterator<Item = u8> {
    class.iter().flat_map(|range| range.start()..=range.end())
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

/// Whether the range cuts no word or number in two, as `5` would cut `50` and `1.5`.
pub(super) fn is_whole(text: &str, range: Range<usize>) -> bool {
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
