//! YAML, as Goose and Continue have it: the first document, with aliases and merge keys.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput};

use super::{Content, ErrorAt, Node};

const MAX_DEPTH: usize = 128;
/// Nested aliases can expand exponentially.
const MAX_COPIED_NODES: usize = 100_000;

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// The byte at which each character starts, since the parser counts characters.
    offsets: Vec<usize>,
    anchors: BTreeMap<usize, (Node, usize)>,
    nodes: usize,
    copied: usize,
}

pub(super) fn parse(text: &str) -> Result<Node, ErrorAt> {
    let offsets = text.char_indices().map(|(offset, _)| offset).collect();
    let mut reader =
        Reader { text, events: Parser::new_from_str(text), offsets, anchors: BTreeMap::new(), nodes: 0, copied: 0 };
    let root = reader.node(0)?.ok().filter(|root| !matches!(root.content, Content::Null));
    Ok(root.unwrap_or(Node::new(0..0, Content::Map(Vec::new()))))
}

impl Reader<'_> {
    fn offset(&self, index: usize) -> usize {
        self.offsets.get(index).copied().unwrap_or(self.text.len())
    }

    /// The next node. The inner `Err` means that the enclosing list or map has ended, and gives its end offset.
    fn node(&mut self, depth: usize) -> Result<Result<Node, usize>, ErrorAt> {
        let (event, Span { start, end }) = loop {
            match self.events.next_event() {
                Some(Ok((Event::StreamStart | Event::DocumentStart(_), _))) => {}
                Some(Ok(event)) => break event,
                Some(Err(error)) => {
                    let offset = self.offset(error.marker().index());
                    return Err(ErrorAt(offset, format!("not valid YAML: {}", error.info())));
                }
                None => return Ok(Err(self.text.len())),
            }
        };
        let (start, mut end, earlier) = (self.offset(start.index()), self.offset(end.index()), self.nodes);
        let error = |problem: &str| ErrorAt(start, problem.to_owned());
        if depth > MAX_DEPTH || self.copied > MAX_COPIED_NODES {
            return Err(error("YAML nesting or aliases go past rugstop's limit; simplify the file"));
        }
        self.nodes += 1;
        let (content, anchor) = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor);
                let (node, size) = known.ok_or_else(|| error("a YAML alias refers to the value that contains it"))?;
                (self.nodes, self.copied) = (self.nodes + size, self.copied + size);
                return Ok(Ok(node.clone()));
            }
            Event::Scalar(value, style, anchor, _) => {
                end = self.end_of_scalar(start, style, &value).unwrap_or(end);
                let content = match (style, &*value) {
                    (ScalarStyle::Plain, "" | "~" | "null" | "Null" | "NULL") => Content::Null,
                    (ScalarStyle::Plain, flag @ ("true" | "false")) => Content::Flag(flag == "true"),
                    _ => Content::Scalar(value.to_string()),
                };
                (content, anchor)
            }
            Event::SequenceStart(anchor, _) => (Content::List(self.children(depth, &mut end)?), anchor),
            Event::MappingStart(anchor, _) => (Content::Map(pairs(self.children(depth, &mut end)?)), anchor),
            // The span of an end includes what follows the bracket.
            _ => return Ok(Err(start + usize::from(self.text[start..].starts_with([']', '}'])))),
        };
        let node = Node::new(start..end, content);
        if anchor != 0 {
            self.copied += self.nodes - earlier;
            self.anchors.insert(anchor, (node.clone(), self.nodes - earlier));
        }
        Ok(Ok(node))
    }

    fn children(&mut self, depth: usize, end: &mut usize) -> Result<Vec<Node>, ErrorAt> {
        let mut children = Vec::new();
        loop {
            match self.node(depth + 1)? {
                Ok(child) => children.push(child),
                Err(offset) => {
                    *end = offset;
                    return Ok(children);
                }
            }
        }
    }

    /// The parser's span can run on over a comment.
    fn end_of_scalar(&self, start: usize, style: ScalarStyle, value: &str) -> Option<usize> {
        let rest = &self.text[start..];
        let (quote, escape) = match style {
            ScalarStyle::Plain => return Some(start + if rest.starts_with(value) { value.len() } else { 0 }),
            ScalarStyle::SingleQuoted => (b'\'', "''"),
            ScalarStyle::DoubleQuoted => (b'"', "\\"),
            _ => return None,
        };
        let mut at = 1;
        loop {
            match rest.as_bytes().get(at..)? {
                bytes if bytes.starts_with(escape.as_bytes()) => at += 2,
                bytes if *bytes.first()? == quote => return Some(start + at + 1),
                _ => at += 1,
            }
        }
    }
}

fn pairs(children: Vec<Node>) -> Vec<(String, Node)> {
    let mut children = children.into_iter();
    let all = std::iter::from_fn(|| {
        let (key, value) = (children.next()?, children.next()?);
        Some((key.text().unwrap_or_default().to_owned(), Node { key: key.span, ..value }))
    });
    let (merged, mut own): (Vec<_>, Vec<_>) = all.partition(|(key, _)| key == "<<");
    let mut keys: std::collections::BTreeSet<_> = own.iter().map(|(key, _)| key.clone()).collect();
    let sources = merged.iter().flat_map(|(_, source)| source.items().iter().chain([source]));
    own.extend(sources.flat_map(Node::pairs).filter(|(key, _)| keys.insert(key.clone())).cloned());
    own
}
