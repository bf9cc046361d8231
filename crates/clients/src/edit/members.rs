//! Adds, renames and removes the members of a map, in the style in which the file has them.

use std::ops::Range;

use super::{EntryEditor, Splice, quoted};
use crate::document::{Content, Format, Node};

type Member = (String, Node);

/// In the order of the text.
pub(super) fn in_order(map: &Node) -> Vec<&Member> {
    let mut members = Vec::from_iter(map.pairs());
    members.sort_by_key(|(_, value)| value.key.start);
    members
}

impl EntryEditor<'_> {
    /// Whether a map's members stand between braces, and not each on its line.
    pub(super) fn is_inline(&self, map: &Node) -> bool {
        self.text[map.span.start..].starts_with('{')
    }

    /// Whether this is a TOML table that is written with a header or with dotted keys.
    fn is_block_table(&self, node: &Node) -> bool {
        self.format == Format::Toml && matches!(node.content, Content::Map(_)) && !self.is_inline(node)
    }

    fn has_header(&self, table: &Node) -> bool {
        self.before(table.key.start).trim_start().starts_with('[')
    }

    /// A value as it can stand after its key.
    pub(super) fn written(&self, node: &Node) -> String {
        if !self.is_block_table(node) {
            return self.text[node.span.clone()].to_owned();
        }
        let pair = |(_, value): &Member| format!("{} = {}", &self.text[value.key.clone()], self.written(value));
        format!("{{ {} }}", Vec::from_iter(in_order(node).into_iter().map(pair)).join(", "))
    }

    /// A member with a string value, in the file's syntax. The key must need no quotes.
    pub(super) fn pair(&self, key: &str, value: &str) -> String {
        match self.format {
            Format::Json => format!("\"{key}\": {}", quoted(value)),
            Format::Yaml => format!("{key}: {}", quoted(value)),
            Format::Toml if value.contains('"') && !value.contains(|c: char| c == '\'' || c.is_control()) => {
                format!("{key} = '{value}'")
            }
            Format::Toml => format!("{key} = {}", quoted(value)),
        }
    }

    /// Inserts a member after the entry's command or URL.
    pub(super) fn with(&self, key: &str, value: &str) -> Option<Splice> {
        self.place_for(key).map(|(at, lead)| (at..at, lead + value))
    }

    /// Puts `pairs` before a map's members. `key` is the map's own after the edit, which dotted keys repeat.
    pub(super) fn prepend_pairs(&self, map: &Node, key: &str, pairs: &[String]) -> Option<Splice> {
        let Some((_, first)) = in_order(map).into_iter().next() else {
            let inside = map.span.start + 1;
            return self.is_inline(map).then(|| (inside..inside, pairs.join(", ")));
        };
        let (at, lead) = (first.key.start, self.before(first.key.start));
        let separator = match self.is_inline(map) {
            true if lead.trim().is_empty() => format!(",{}{lead}", self.line_break()),
            true => ", ".to_owned(),
            false if self.is_block_table(map) && !self.has_header(map) => {
                format!("{}{}{key}.", self.line_break(), self.before(map.key.start))
            }
            false => format!("{}{lead}", self.line_break()),
        };
        Some((at..at, pairs.join(&separator) + &separator))
    }

    /// Renames a member and keeps its quotes. A dotted TOML key is renamed on every line that repeats it.
    pub(super) fn rename(&self, map: &Node, key: &str, new: &str) -> Option<Vec<Splice>> {
        let (name, value) = map.member(key)?;
        let is_dotted = self.is_block_table(value) && !self.has_header(value);
        let ends = match is_dotted {
            true => value.pairs().iter().map(|(_, inner)| inner.key.start).collect(),
            false => vec![value.key.end],
        };
        let at = |end: usize| self.text[..end].rfind(name).map(|start| (start..start + name.len(), new.to_owned()));
        ends.into_iter().map(at).collect()
    }

    pub(super) fn remove(&self, map: &Node, keys: &[&str]) -> Vec<Splice> {
        let (mut ranges, mut follows_one_that_stays) = (Vec::new(), false);
        for (name, value) in in_order(map) {
            if !keys.iter().any(|key| key.eq_ignore_ascii_case(name)) {
                follows_one_that_stays = true;
            } else if self.is_inline(map) {
                ranges.push(self.with_its_comma(value, follows_one_that_stays));
            } else {
                self.lines_of(value, &mut ranges);
            }
        }
        ranges.into_iter().map(|range| (range, String::new())).collect()
    }

    fn with_its_comma(&self, value: &Node, takes_the_one_before: bool) -> Range<usize> {
        let (start, end) = (value.key.start, value.span.end);
        let before = self.text[..start].trim_ascii_end().strip_suffix(',').filter(|_| takes_the_one_before);
        before.map_or_else(|| start..self.past_comma(end), |before| before.len()..end)
    }

    /// Each line of a member, with the line break before it.
    fn lines_of(&self, value: &Node, ranges: &mut Vec<Range<usize>>) {
        let before = &self.text[..self.text[..value.key.start].rfind('\n').unwrap_or(0)];
        if !self.is_block_table(value) {
            let end = self.text[..value.span.end].trim_ascii_end().len();
            return ranges.push(before.trim_end_matches('\r').len()..self.line_end(end));
        } else if self.has_header(value) {
            ranges.push(before.trim_end_matches(['\r', '\n']).len()..self.line_end(value.key.end));
        }
        for (_, inner) in value.pairs() {
            self.lines_of(inner, ranges);
        }
    }
}
