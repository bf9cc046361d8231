//! The one reader for untrusted JSON. What two parsers could read differently is refused.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::Serialize;
use serde_json::{Map, Value, map::Entry};

use crate::{Limits, number, text};

/// Why a text was refused as JSON, and where.
#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub problem: Problem,
}

/// The reason in an [`Error`].
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("not valid JSON ({0})")]
    Syntax(JiterErrorType),
    #[error("duplicate key `{}`", text::brief(.0))]
    DuplicateKey(String),
    #[error("nesting deeper than the limit of {0} levels")]
    TooDeep(usize),
    #[error(
        "more values than the limit of {0}, where an object counts as ten (`message-mib` under [limits] in rugstop.toml raises it)"
    )]
    TooManyValues(usize),
    #[error("a number out of range")]
    NumberOutOfRange,
}

/// Reads one value. Numbers get their canonical spelling, and a lone surrogate becomes U+FFFD.
pub fn parse(bytes: &[u8], max_nesting: usize) -> Result<Value, Error> {
    parse_up_to(bytes, max_nesting, usize::MAX)
}

/// As [`parse`], for what a server has sent.
pub fn parse_message(bytes: &[u8], limits: &Limits) -> Result<Value, Error> {
    parse_up_to(bytes, limits.nesting, limits.values())
}

/// An estimate of the memory that a value at this depth takes, in the unit of [`Limits::values`].
pub fn weight(value: &Value, depth: usize) -> usize {
    let inner = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    own_weight(value.is_object(), depth) + inner.map(|value| weight(value, depth + 1)).sum::<usize>()
}

/// An object takes about ten values' memory, and a deep value is stored with a long indent.
fn own_weight(is_object: bool, depth: usize) -> usize {
    (if is_object { 10 } else { 1 }) + depth / 16
}

pub(crate) fn parse_up_to(bytes: &[u8], max_nesting: usize, max_weight: usize) -> Result<Value, Error> {
    let read = |bytes| Reader { tokens: Jiter::new(bytes), max_nesting, max_weight, weight: 0 }.document();
    let repaired;
    let result = match read(bytes) {
        Err(ErrorAt(_, Problem::Syntax(JiterErrorType::JsonError(error)))) if is_about_surrogates(&error) => {
            repaired = repair_surrogates(bytes);
            read(&repaired)
        }
        result => result,
    };
    result.map_err(|ErrorAt(index, problem)| {
        let position = Jiter::new(bytes).error_position(index);
        Error { line: position.line, column: position.column, problem }
    })
}

/// The object or array that a text holds. Many servers return JSON that way.
pub fn in_text(text: &str, max_nesting: usize) -> Option<Value> {
    text.trim_start()
        .starts_with(['{', '['])
        .then(|| parse_up_to(text.as_bytes(), max_nesting, Limits::default().values()).ok())?
}

/// Visits each key and string of the object or array that a text holds, with where it is written. It builds no tree,
/// so no number of values is too many. False for any other text.
pub fn each_string_in_text(text: &str, visit: &mut dyn FnMut(Range<usize>, &str)) -> bool {
    if !text.trim_start().starts_with(['{', '[']) {
        return false;
    }
    let repaired = text.contains("\\u").then(|| repair_surrogates(text.as_bytes()));
    let bytes = repaired.as_deref().unwrap_or(text.as_bytes());
    let (mut whole, mut from) = (Jiter::new(bytes), 0);
    if whole.next_skip().and_then(|()| whole.finish()).is_err() {
        return false;
    }
    while let Some(start) = memchr::memchr(b'"', &bytes[from..]).map(|offset| from + offset) {
        let mut token = Jiter::new(&bytes[start..]);
        let Ok(string) = token.next_str().map(str::to_owned) else { return false };
        from = start + token.current_index();
        visit(start..from, &string);
    }
    true
}

/// The elements of the array at `path`, as they are written. `bytes` must have passed [`parse`].
pub fn elements<'a>(bytes: &'a [u8], path: &[&str]) -> Option<Vec<&'a [u8]>> {
    first_elements(bytes, path, usize::MAX)
}

/// As [`elements`], but no more than `most`.
pub(crate) fn first_elements<'a>(bytes: &'a [u8], path: &[&str], most: usize) -> Option<Vec<&'a [u8]>> {
    let repaired = repair_surrogates(bytes);
    let mut tokens = walk(&repaired, path)?;
    let mut elements = Vec::new();
    let mut next = tokens.next_array().ok()?;
    while let Some(peek) = next.filter(|_| elements.len() < most) {
        let start = tokens.current_index();
        tokens.known_skip(peek).ok()?;
        elements.push(bytes.get(start..tokens.current_index())?);
        next = tokens.array_step().ok()?;
    }
    Some(elements)
}

/// Where the value at `path` stands in the text.
pub fn span(bytes: &[u8], path: &[&str]) -> Option<Range<usize>> {
    let find = |bytes| {
        let mut tokens = walk(bytes, path)?;
        let (peek, start) = (tokens.peek().ok()?, tokens.current_index());
        tokens.known_skip(peek).ok().map(|()| start..tokens.current_index())
    };
    let repaired;
    match find(bytes) {
        None if memchr::memmem::find(bytes, b"\\u").is_some() => {
            repaired = repair_surrogates(bytes);
            find(&repaired)
        }
        found => found,
    }
}

fn walk<'a>(bytes: &'a [u8], path: &[&str]) -> Option<Jiter<'a>> {
    let mut tokens = Jiter::new(bytes);
    for step in path {
        let mut is_found = tokens.next_object().ok()?? == *step;
        while !is_found {
            tokens.next_skip().ok()?;
            is_found = tokens.next_key().ok()?? == *step;
        }
    }
    Some(tokens)
}

pub fn compact(value: &impl Serialize) -> Vec<u8> {
    // Writing to memory fails only for maps whose keys are not strings, and none is passed here.
    serde_json::to_vec(value).unwrap_or_default()
}

/// Indented JSON for people and `git diff`, in which invisible characters are written as escapes.
pub fn pretty(value: &impl Serialize) -> String {
    text::escape_invisible_in_json(&serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

/// As [`pretty`], on one line.
pub fn line(value: &impl Serialize) -> String {
    text::escape_invisible_in_json(&serde_json::to_string(value).unwrap_or_default()) + "\n"
}

struct ErrorAt(usize, Problem);

impl From<JiterError> for ErrorAt {
    fn from(error: JiterError) -> Self {
        Self(error.index, Problem::Syntax(error.error_type))
    }
}

struct Reader<'a> {
    tokens: Jiter<'a>,
    max_nesting: usize,
    max_weight: usize,
    weight: usize,
}

impl Reader<'_> {
    fn document(mut self) -> Result<Value, ErrorAt> {
        let first = self.tokens.peek()?;
        let value = self.value(first, 0)?;
        self.tokens.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value, ErrorAt> {
        let start = self.tokens.current_index();
        self.weight += own_weight(peek == Peek::Object, depth);
        Ok(match peek {
            _ if self.weight > self.max_weight => return Err(ErrorAt(start, Problem::TooManyValues(self.max_weight))),
            Peek::Array | Peek::Object if depth >= self.max_nesting => {
                return Err(ErrorAt(start, Problem::TooDeep(self.max_nesting)));
            }
            Peek::Array => Value::Array(self.array(depth + 1)?),
            Peek::Object => Value::Object(self.object(depth + 1)?),
            Peek::String => self.tokens.known_str()?.into(),
            Peek::True | Peek::False => self.tokens.known_bool(peek)?.into(),
            Peek::Null => self.tokens.known_null()?.into(),
            _ => {
                let token = str::from_utf8(self.tokens.known_number_bytes(peek)?).ok();
                token.and_then(number::canonical).ok_or(ErrorAt(start, Problem::NumberOutOfRange))?.into()
            }
        })
    }

    fn array(&mut self, depth: usize) -> Result<Vec<Value>, ErrorAt> {
        let mut items = Vec::new();
        let mut next = self.tokens.known_array()?;
        while let Some(peek) = next {
            items.push(self.value(peek, depth)?);
            next = self.tokens.array_step()?;
        }
        Ok(items)
    }

    fn object(&mut self, depth: usize) -> Result<Map<String, Value>, ErrorAt> {
        let mut members = Map::new();
        let mut next = self.tokens.known_object()?.map(str::to_owned);
        while let Some(key) = next {
            let peek = self.tokens.peek()?;
            match members.entry(key) {
                Entry::Vacant(slot) => slot.insert(self.value(peek, depth)?),
                Entry::Occupied(taken) => {
                    return Err(ErrorAt(self.tokens.current_index(), Problem::DuplicateKey(taken.key().clone())));
                }
            };
            next = self.tokens.next_key()?.map(str::to_owned);
        }
        Ok(members)
    }
}

/// The tokenizer reports a lone surrogate in one of three ways, by what follows it.
fn is_about_surrogates(error: &JsonErrorType) -> bool {
    use JsonErrorType::{EofWhileParsingString, LoneLeadingSurrogateInHexEscape, UnexpectedEndOfHexEscape};
    matches!(error, LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape | EofWhileParsingString)
}

/// JavaScript servers that shorten a string leave lone surrogates. Each becomes `\ufffd`, so no offset moves.
fn repair_surrogates(bytes: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let hex = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()
    };
    let mut repaired = bytes.to_vec();
    let mut at = 0;
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                repaired[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

/// Tells a broken protocol message from a log line that only begins like JSON.
pub fn is_meant_as_message(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let object = line.strip_prefix(b"[").unwrap_or(line).trim_ascii_start().strip_prefix(b"{");
    let first_key = object.map(<[u8]>::trim_ascii_start).unwrap_or_default();
    let starts_with = |key: &&str| first_key.starts_with(format!("\"{key}\"").as_bytes());
    ["jsonrpc", "id", "result", "error", "method", "params"].iter().any(starts_with)
        && memchr::memmem::find(line, b"\"jsonrpc\"").is_some()
}
