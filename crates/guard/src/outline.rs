//! Finds whom a message is for when it cannot be read, so that nobody is left waiting for it.

use rugstop_contract::json;

use crate::message::Id;

const MAX_KEPT: usize = 1024;

/// Follows only strings and brackets, in pieces of any size and in constant memory.
#[derive(Default)]
pub struct Outline {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The start of the top-level member that is being read.
    member: Vec<u8>,
    pub(crate) id: Option<Id>,
    pub(crate) has_method: bool,
}

impl Outline {
    pub(crate) fn of(line: &[u8]) -> Self {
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

    fn end_member(&mut self) {
        let member = self.member.trim_ascii_start();
        self.has_method |= member.starts_with(b"\"method\"");
        let value = member.strip_prefix(b"\"id\"").and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
        if let Some(value) = value.filter(|_| self.id.is_none()) {
            self.id = json::parse(value, 0).ok().as_ref().and_then(Id::of);
        }
        self.member.clear();
    }
}
