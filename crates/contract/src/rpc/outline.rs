//! Finds the id of a message that cannot be parsed, so that the peer that waits for it can get an error.

use serde_json::Value;

use super::{Error, Unreadable};
use crate::json;

const MAX_KEPT: usize = 1024;

/// A scanner for a message's `id` and `method`. It takes input in pieces of any size, and uses constant memory.
#[derive(Default)]
pub struct Outline {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The start of the top-level member that is being read.
    member: Vec<u8>,
    pub(super) id: Option<Value>,
    has_method: bool,
}

impl Outline {
    pub(super) fn of(line: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.read(line);
        outline
    }

    pub fn read(&mut self, piece: &[u8]) {
        for &byte in piece {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if !self.is_in_string && matches!((byte, self.depth), (b'{' | b',', 1) | (b'}', 0)) {
                self.end_member();
            } else if self.member.len() < MAX_KEPT {
                self.member.push(byte);
            }
        }
    }

    /// Whether what was read so far is a request or a notification.
    pub fn has_method(&self) -> bool {
        self.has_method
    }

    pub fn refused(self, error: Error) -> Unreadable {
        Unreadable { id: self.id, has_method: self.has_method, error }
    }

    fn end_member(&mut self) {
        let member = self.member.trim_ascii_start();
        self.has_method |= member.starts_with(b"\"method\"");
        let value = member.strip_prefix(b"\"id\"").and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
        if let Some(value) = value.filter(|_| self.id.is_none()) {
            self.id = json::parse(value, 0).ok().filter(super::is_id);
        }
        self.member.clear();
    }
}
