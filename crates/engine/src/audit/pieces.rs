//! A file of any size as pieces of text, so that memory stays flat: paragraphs, or the strings of a JSON file.

use std::io::{self, BufRead, Read};

use rugstop_contract::json;

/// A piece ends at the first blank line past this size.
const USUAL: usize = 64 << 10;
/// And at the first blank of any kind past this one.
const LARGEST: usize = 1 << 20;

/// Some paragraphs of a file, or one of its JSON strings.
pub(super) struct Piece<'a> {
    pub(super) text: &'a str,
    /// The name that a JSON string stands under.
    pub(super) key: &'a str,
    first_line: usize,
    /// The line breaks in a JSON string are none of the file's.
    is_string: bool,
}

impl Piece<'_> {
    /// The file's line for one of the piece's own, from 1.
    pub(super) fn line(&self, own: usize) -> usize {
        if self.is_string { self.first_line } else { self.first_line + own - 1 }
    }
}

fn lines_in(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

fn ends_in_escape(bytes: &[u8]) -> bool {
    bytes.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// Reads on to the next blank, so that no word is cut in two, but not for ever.
fn finish_word(input: &mut impl BufRead, bytes: &mut Vec<u8>, also_at: u8) -> io::Result<()> {
    for _ in 0..USUAL {
        match input.fill_buf()?.first() {
            Some(&byte) if !byte.is_ascii_whitespace() && byte != also_at => bytes.push(byte),
            _ => break,
        }
        input.consume(1);
    }
    Ok(())
}

pub(super) fn paragraphs(mut input: impl BufRead, mut visit: impl FnMut(Piece)) -> io::Result<()> {
    let (mut bytes, mut first_line) = (Vec::new(), 1);
    loop {
        let start = bytes.len();
        let is_end = input.by_ref().take(LARGEST as u64).read_until(b'\n', &mut bytes)? == 0;
        if is_end || bytes.len() >= LARGEST || (bytes.len() >= USUAL && bytes[start..].trim_ascii().is_empty()) {
            if !bytes.ends_with(b"\n") {
                finish_word(&mut input, &mut bytes, b' ')?;
            }
            let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
            visit(Piece { text: &text, key: "", first_line, is_string: false });
            first_line += lines_in(&bytes);
            bytes.clear();
        }
        if is_end {
            return Ok(());
        }
    }
}

/// Needs no more of JSON than its quotes, so it also reads JSON Lines and a file that was cut short.
pub(super) fn strings(mut input: impl BufRead, mut visit: impl FnMut(Piece)) -> io::Result<()> {
    let (mut bytes, mut key, mut first_line) = (Vec::new(), String::new(), 1);
    let (mut is_inside, mut is_named) = (false, false);
    loop {
        let start = bytes.len();
        let is_end = input.by_ref().take(LARGEST as u64).read_until(b'"', &mut bytes)? == 0;
        let has_quote =
            bytes.len() > start && bytes.ends_with(b"\"") && !(is_inside && ends_in_escape(&bytes[..bytes.len() - 1]));
        if is_inside && !has_quote && !is_end {
            if bytes.len() < LARGEST {
                continue;
            }
            finish_word(&mut input, &mut bytes, b'"')?;
            if ends_in_escape(&bytes) {
                continue;
            }
        }
        if is_inside {
            let written = &bytes[..bytes.len() - usize::from(has_quote)];
            let escaped =
                written.contains(&b'\\').then(|| json::parse(&[b"\"", written, b"\""].concat(), 1).ok()).flatten();
            let unescaped = escaped.as_ref().and_then(|text| text.as_str());
            let text = unescaped.map_or_else(|| String::from_utf8_lossy(written), Into::into);
            visit(Piece { text: &text, key: if is_named { &key } else { "" }, first_line, is_string: true });
            key.clear();
            key.push_str(if text.len() <= 100 { &text } else { "" });
        } else {
            is_named = matches!(bytes.trim_ascii_start().first(), Some(b':'))
                && bytes.iter().all(|byte| !b"{[,".contains(byte))
                || key.starts_with("--") && bytes.trim_ascii_start().starts_with(b",");
        }
        first_line += lines_in(&bytes);
        is_inside ^= has_quote;
        bytes.clear();
        if is_end {
            return Ok(());
        }
    }
}
