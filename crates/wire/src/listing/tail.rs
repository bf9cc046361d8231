//! The end of what a server printed, kept for when it fails.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

const MAX_BYTES: usize = 16 << 10;
const MAX_LINES: usize = 12;

#[derive(Clone, Default)]
pub(super) struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    /// The last lines under a heading, or nothing if there are none.
    pub(super) fn titled(&self, title: &str) -> String {
        let bytes: Vec<u8> = self.0.lock().map(|kept| kept.iter().copied().collect()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let mut lines: Vec<&str> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(MAX_LINES).collect();
        lines.reverse();
        let heading = if lines.is_empty() { String::new() } else { format!("\n{title}:") };
        lines.into_iter().fold(heading, |all, line| all + "\n  " + &line_end(line))
    }
}

/// A flood without line breaks ends in the part that matters, so a long line keeps its last words.
fn line_end(line: &str) -> String {
    let start = line.floor_char_boundary(line.len().saturating_sub(300));
    let from_word = line[..start].rfind(char::is_whitespace).filter(|space| start - space < 90).unwrap_or(start);
    format!("{}{}", if from_word > 0 { "…" } else { "" }, &line[from_word..])
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Ok(mut kept) = self.0.lock() {
            kept.extend(&bytes[bytes.len().saturating_sub(MAX_BYTES)..]);
            let excess = kept.len().saturating_sub(MAX_BYTES);
            kept.drain(..excess);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
