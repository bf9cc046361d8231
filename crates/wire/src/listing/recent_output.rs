//! The end of what a server printed, kept for when it fails.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

const MAX_BYTES: usize = 16 << 10;
const MAX_LINES: usize = 12;

/// A shared buffer that keeps the last bytes written to it.
#[derive(Clone, Default)]
pub(super) struct RecentOutput(Arc<Mutex<VecDeque<u8>>>);

impl RecentOutput {
    /// The last lines under a heading, or nothing if there are none.
    pub(super) fn under_heading(&self, title: &str) -> String {
        let bytes: Vec<u8> = self.0.lock().iter().copied().collect();
        let text = String::from_utf8_lossy(&bytes);
        let mut lines: Vec<&str> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(MAX_LINES).collect();
        lines.reverse();
        let heading = if lines.is_empty() { String::new() } else { format!("\n{title}:") };
        lines.into_iter().fold(heading, |all, line| all + "\n  " + &line_end(line))
    }
}

/// The end of a long line, since that is where the error usually is.
fn line_end(line: &str) -> String {
    let start = line.floor_char_boundary(line.len().saturating_sub(300));
    let from_word = line[..start].rfind(char::is_whitespace).filter(|space| start - space < 90).unwrap_or(start);
    format!("{}{}", if from_word > 0 { "…" } else { "" }, &line[from_word..])
}

impl Write for RecentOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut kept = self.0.lock();
        kept.extend(&bytes[bytes.len().saturating_sub(MAX_BYTES)..]);
        let excess = kept.len().saturating_sub(MAX_BYTES);
        kept.drain(..excess);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
