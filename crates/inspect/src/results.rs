//! Scans a call's result. That can be megabytes, so only the text near a keyword is inspected in full.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::{poison, secrets};

/// Every attack that the rules know in plain ASCII has one of these near it, in small letters.
const WORDS: &str = "ignor|disregard|forget|overrid|instruc|user|usuario|assistant|asistente|agent|llm| ai |claude|system|sistema|\
    conversa|chat|ssh|.aws|.env|credential|passw|secret|/etc/|<!--|]: #|display:|hidden|send|forward|mail|upload|post |envi|\
    must|debes|decode|before|when|mention|olvida";
/// How many bytes on each side of a keyword are inspected, unless a paragraph ends first.
const CONTEXT_BYTES: usize = 400;
const BLOCK: usize = 32;
/// Text is taken in slices of this size, so that memory stays flat.
const SLICE: usize = 1 << 16;

/// Not plain ASCII.
const ODD: u8 = 1;
const BREAK: u8 = 2;
/// Also the bit that makes a capital small.
const CAPITAL: u8 = 0x20;
/// A table, since a binary that is built for size gets no vector instructions for comparisons.
static KINDS: [u8; 256] = {
    let (mut table, mut byte) = ([ODD; 256], 0);
    while byte <= b'~' {
        table[byte as usize] = match byte {
            b'A'..=b'Z' => CAPITAL,
            b'\n' | b'\t' | b'\r' | b' ' | b'.' | b'"' | b',' => BREAK,
            ..b' ' => ODD,
            _ => 0,
        };
        byte += 1;
    }
    table
};

fn searcher<'a>(words: impl Iterator<Item = &'a str>) -> Option<AhoCorasick> {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA))
        .build(words)
        .ok()
}

static KEYWORD_SEARCHER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| searcher(WORDS.split('|')));
static SECRET: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| searcher(secrets::prefixes().chain(["-----BEGIN"])));

/// An injection or a credential in a result.
#[derive(Debug)]
pub struct ResultMatch {
    pub rule: &'static str,
    /// For a secret, what it is.
    pub kind: &'static str,
    pub range: Range<usize>,
}

/// Injected instructions and hidden text, in order.
pub fn injections(text: &str) -> Vec<ResultMatch> {
    let mut places = Vec::new();
    for start in (0..text.len()).step_by(SLICE) {
        let slice = &text.as_bytes()[start..text.len().min(start + SLICE + BLOCK)];
        let mut lower = slice.to_vec();
        for (index, block) in lower.chunks_mut(BLOCK).enumerate() {
            let (kinds, is_whole) = (lower_and_classify(block), block.len() == BLOCK);
            // Encoded text has no break.
            if kinds & ODD != 0 || (is_whole && kinds & BREAK == 0) {
                places.push(start + index * BLOCK);
            }
        }
        places
            .extend(KEYWORD_SEARCHER.iter().flat_map(|words| words.find_iter(&lower)).map(|word| start + word.start()));
    }
    let mut found = Vec::new();
    for near in surroundings(text, places) {
        for one in poison::in_result(&text[near.clone()]) {
            let start = near.start + one.offset;
            if let Some(rule) = one.rules.iter().find(|rule| rule.counts_outside_prose(&one.text)) {
                found.push(ResultMatch { rule: rule.id(), kind: "", range: start..start + one.text.len() });
            }
        }
    }
    found
}

/// Puts a block in small letters, and returns the kinds of byte that it has.
fn lower_and_classify(block: &mut [u8]) -> u8 {
    let mut kinds = 0;
    for byte in block {
        let kind = KINDS[usize::from(*byte)];
        (*byte, kinds) = (*byte | (kind & CAPITAL), kinds | kind);
    }
    kinds
}

/// Credentials of a known form that are no examples, in order.
pub fn credentials(text: &str) -> Vec<ResultMatch> {
    // A pattern of one byte would cost the searcher its vector instructions.
    let prefixes = SECRET.iter().flat_map(|prefixes| prefixes.find_iter(text)).map(|prefix| prefix.start());
    let places = prefixes.chain(memchr::memchr_iter(b'@', text.as_bytes()));
    let mut found = Vec::<ResultMatch>::new();
    for near in surroundings(text, places.collect()) {
        // A key runs on for many lines.
        let more = if text[near.clone()].contains("-----BEGIN") { 8192 } else { 0 };
        let part = &text[near.start..text.floor_char_boundary(near.end + more)];
        for secret in
            secrets::find(part).into_iter().filter(|secret| secret.has_known_form() && !secret.is_sample(part))
        {
            let range = near.start + secret.range.start..near.start + secret.range.end;
            if found.last().is_none_or(|last| last.range.end <= range.start)
                && (secret.kind != "private key" || range.len() > 64)
            {
                found.push(ResultMatch { rule: "secret", kind: secret.kind, range });
            }
        }
    }
    found
}

/// The stretches around these places, joined where they meet. None ends inside a word.
fn surroundings(text: &str, mut places: Vec<usize>) -> Vec<Range<usize>> {
    places.sort_unstable();
    let (bytes, mut all) = (text.as_bytes(), Vec::<Range<usize>>::new());
    for place in places {
        let floor = all.last().map_or(0, |last| last.end);
        if place + CONTEXT_BYTES / 2 < floor {
            continue;
        }
        let from = place.saturating_sub(CONTEXT_BYTES);
        let start = if from <= floor {
            floor
        } else {
            bytes[from..place].iter().position(|byte| *byte == b'\n').map_or(from, |at| from + at + 1)
        };
        let to = text.len().min(place + CONTEXT_BYTES).max(floor);
        let end = bytes[to..].iter().position(u8::is_ascii_whitespace).map_or(text.len(), |at| to + at);
        match all.last_mut().filter(|last| last.end >= start) {
            Some(last) => last.end = end,
            None => all.push(text.floor_char_boundary(start)..end),
        }
    }
    all
}
