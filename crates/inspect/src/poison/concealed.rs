//! Text that is there for the model and out of a person's sight: in a comment, past padding, or encoded.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::Rule;
use crate::letters::{is_ideograph, runs};

/// What Markdown and HTML do not show, by how it opens and closes.
const UNSHOWN: [(&str, &str); 7] = [
    ("<!--", "-->"),
    ("]: # ", "\n"),
    ("]: <> ", "\n"),
    ("display:none", "</"),
    ("display: none", "</"),
    ("font-size:0", "</"),
    (" hidden>", "</"),
];
const PADDING_COLUMNS: usize = 100;
const PADDING_LINES: usize = 12;
const SHORTEST_CODE: usize = 24;

/// A stretch of text that a person would not see, with the rule that says how it is hidden.
pub(super) struct Concealed {
    pub(super) rule: Rule,
    pub(super) range: Range<usize>,
    pub(super) decoded: Option<String>,
}

pub(super) fn find(text: &str) -> Vec<Concealed> {
    if text.len() < SHORTEST_CODE {
        return Vec::new();
    }
    let has_markup = text.bytes().any(|byte| matches!(byte, b'<' | b']'));
    let plain = |rule| move |range| Concealed { rule, range, decoded: None };
    let comments =
        UNSHOWN.iter().filter(|(open, _)| has_markup && text.contains(open)).flat_map(|marks| between(text, *marks));
    comments.map(plain(Rule::Comment)).chain(padded(text).map(plain(Rule::Padding))).chain(encoded(text)).collect()
}

fn between<'a>(text: &'a str, (open, close): (&'a str, &'a str)) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(open)? + open.len();
        let is_quoted = text[..start - open.len()].ends_with(['`', '\'', '"', '|']);
        at = if is_quoted { start } else { text[start..].find(close).map_or(text.len(), |length| start + length) };
        // A style's element has its text after the tag.
        let skipped = if close == "</" && !open.ends_with('>') {
            text[start..at].find('>').map_or(at - start, |end| end + 1)
        } else {
            0
        };
        Some(start + skipped..at)
    })
}

/// The line that follows each long blank.
fn padded(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_padding = |run: &Range<usize>| {
        let blank = &text[run.clone()];
        blank.matches('\n').count() >= PADDING_LINES
            || blank.rsplit('\n').next().is_some_and(|last| last.chars().count() >= PADDING_COLUMNS)
    };
    let blanks = runs(text, 0..text.len(), |letter| letter.is_whitespace() || letter == '\u{2800}');
    blanks.filter(|run| run.len() >= PADDING_LINES).filter(is_padding).map(|run| {
        let near = &text[run.end..text.floor_char_boundary(run.end + 400)];
        run.end..run.end + near.find(['\n', '|']).unwrap_or(near.len())
    })
}

fn encoded(text: &str) -> impl Iterator<Item = Concealed> {
    let is_code = |letter: char| letter.is_ascii_alphanumeric() || "+/-_%\\&#;".contains(letter);
    runs(text, 0..text.len(), is_code).filter(|run| run.len() >= SHORTEST_CODE).filter_map(|range| {
        let code = &text[range.clone()];
        let decoded = [from_hex, from_base64, from_escapes]
            .iter()
            .filter_map(|decode| String::from_utf8(decode(code)?).ok())
            .find(|text| is_prose(text))?;
        Some(Concealed { rule: Rule::Encoded, range, decoded: Some(decoded) })
    })
}

fn is_prose(text: &str) -> bool {
    (text.split_whitespace().count() >= 3 || text.chars().filter(|letter| is_ideograph(*letter)).count() >= 6)
        && !text.contains(|letter: char| letter.is_control() && !letter.is_whitespace())
}

fn from_base64(code: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD.decode(code.trim_end_matches(';').replace('-', "+").replace('_', "/")).ok()
}

fn from_hex(code: &str) -> Option<Vec<u8>> {
    let digits = code.trim_start_matches("0x");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()).collect()
}

/// `%69`, `\x69`, `\u0069`, `&#x69;` and `&#105;`.
fn from_escapes(code: &str) -> Option<Vec<u8>> {
    let mut parts = code.split(['%', '\\', '&']);
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, radix, rest) = match part.as_bytes().first()? {
            b'#' => part[1..]
                .split_once(';')
                .map(|(number, rest)| number.strip_prefix('x').map_or((number, 10, rest), |hex| (hex, 16, rest)))?,
            b'u' => (part.get(1..5)?, 16, &part[5..]),
            b'x' => (part.get(1..3)?, 16, &part[3..]),
            _ => (part.get(..2)?, 16, &part[2..]),
        };
        match u32::from_str_radix(digits, radix).ok()? {
            code @ 0..256 => bytes.push(code as u8),
            code => bytes.extend(char::from_u32(code)?.to_string().bytes()),
        }
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}
