//! Splits a stream into lines of bounded length.

use std::io::{ErrorKind, Read};

const CHUNK: usize = 64 << 10;
/// A buffer that one huge line has grown past this size is freed.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// A line of a stream, or a piece of one that is too long.
pub(crate) enum Line<'a> {
    /// With its line break.
    Complete(&'a [u8]),
    /// A piece of a line that is past the limit. The last ends in the line break.
    TooLong(&'a [u8]),
}

/// Reads lines without ever holding much more than the limit in memory.
pub(crate) struct Lines<R> {
    source: R,
    limit: usize,
    buffer: Vec<u8>,
    /// The unread bytes are `buffer[start..end]`.
    start: usize,
    end: usize,
    is_in_long_line: bool,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(source: R, limit: usize) -> Self {
        Self { source, limit, buffer: vec![0; CHUNK], start: 0, end: 0, is_in_long_line: false }
    }

    /// `None` once the stream has ended or failed.
    pub(crate) fn next(&mut self) -> Option<Line<'_>> {
        let mut searched = 0;
        loop {
            let start = self.start;
            let line_break = memchr::memchr(b'\n', &self.buffer[start + searched..self.end]);
            let length = line_break.map_or(self.end - start, |offset| searched + offset);
            if line_break.is_some() || length > self.limit || (self.is_in_long_line && length > 0) {
                self.start += length + usize::from(line_break.is_some());
                let is_piece =
                    std::mem::replace(&mut self.is_in_long_line, line_break.is_none()) || length > self.limit;
                let line = &self.buffer[start..self.start];
                return Some(if is_piece { Line::TooLong(line) } else { Line::Complete(line) });
            }
            searched = length;
            self.fill()?;
        }
    }

    fn fill(&mut self) -> Option<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == 0 && self.buffer.len() > MAX_KEPT_BYTES {
            self.buffer = vec![0; CHUNK];
        } else if self.end == self.buffer.len() {
            self.buffer.resize(self.end + self.end.min(MAX_KEPT_BYTES), 0);
        }
        let count = loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result.unwrap_or(0),
            }
        };
        if count == 0 {
            // A last line needs no line break.
            if self.end == 0 {
                return None;
            }
            self.buffer[self.end] = b'\n';
        }
        self.end += count.max(1);
        Some(())
    }
}
