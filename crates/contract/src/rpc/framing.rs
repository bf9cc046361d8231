//! Makes lines that every reader splits and decodes alike, from lines, HTTP bodies and batches.

use std::borrow::Cow;

use super::{Error, Side};
use crate::{Limits, json};

/// Takes out what readers disagree on: a BOM, bytes that are not UTF-8, and a line break inside the message. A carriage
/// return is white space to JSON, and the end of a message to Python.
pub(super) fn repaired(line: &[u8]) -> Cow<'_, [u8]> {
    if !line.starts_with("\u{feff}".as_bytes())
        && memchr::memchr2(b'\r', b'\n', line.trim_ascii_end()).is_none()
        && str::from_utf8(line).is_ok()
    {
        return line.into();
    }
    let text = String::from_utf8_lossy(line);
    // A tab, too, is white space between values and an error inside a string.
    (text.trim_start_matches('\u{feff}').trim_ascii_end().replace(['\r', '\n'], "\t") + "\n").into_bytes().into()
}

/// An HTTP body or an event's data as one line, with its line break.
pub fn line_of(mut body: Vec<u8>) -> Vec<u8> {
    body.truncate(body.trim_ascii_end().len());
    body.push(b'\n');
    if let Cow::Owned(line) = repaired(&body) { line } else { body }
}

pub fn is_batch(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"[")
}

/// One line for each message of a batch. Any other line stays as it is, for [`decode`](super::decode) to judge.
pub fn split(from: Side, line: Vec<u8>, limits: &Limits) -> Vec<Vec<u8>> {
    members(from, &line, limits).ok().flatten().unwrap_or_else(|| vec![line])
}

/// A line for each member, if this is a batch that has any.
pub(super) fn members(from: Side, line: &[u8], limits: &Limits) -> Result<Option<Vec<Vec<u8>>>, Error> {
    let most = if from == Side::Server { limits.list_items } else { usize::MAX };
    let members = is_batch(line).then(|| json::first_elements(line, &[], most.saturating_add(1))).flatten();
    match members {
        Some(members) if members.len() > most => Err(Error::TooMany(most)),
        // Text after the list makes the whole line invalid.
        Some(members) if !members.is_empty() && is_one_value(line) => {
            // On a line of its own, a list inside a batch would be read as a batch.
            let line = |member: &[u8]| [if is_batch(member) { b"null" } else { member }, b"\n"].concat();
            Ok(Some(members.into_iter().map(line).collect()))
        }
        _ => Ok(None),
    }
}

fn is_one_value(line: &[u8]) -> bool {
    json::span(line, &[]).is_some_and(|value| line[value.end..].trim_ascii().is_empty())
}
