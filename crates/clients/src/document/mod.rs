//! A config file as a tree whose nodes know where they stand in the text.

mod json;
mod toml;
mod yaml;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow};
pub(crate) use json::syntax as json_syntax;
pub use json::without_comments;

/// One value of a config file, with its position in the text.
#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) span: Range<usize>,
    /// Where its key stands, with any quotes, if it is a member of a map.
    pub(crate) key: Range<usize>,
    pub(crate) content: Content,
}

/// The value of a [`Node`].
#[derive(Clone)]
pub(crate) enum Content {
    Null,
    Flag(bool),
    /// A string, or a number as it was written.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// What went wrong, and at which byte.
pub(crate) struct ErrorAt(pub(crate) usize, pub(crate) String);

/// The syntax of a config file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Json,
    Toml,
    Yaml,
}

/// A parsed config file, with its text.
pub(crate) struct Document<'a> {
    pub(crate) text: &'a str,
    pub(crate) format: Format,
    pub(crate) root: Node,
    line_breaks: Vec<usize>,
}

impl<'a> Document<'a> {
    pub(crate) fn parse(path: &Path, text: &'a str) -> Result<Self> {
        let (format, root) = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => (Format::Toml, toml::parse(text)),
            Some("yaml" | "yml") => (Format::Yaml, yaml::parse(text)),
            _ => (Format::Json, json::parse(text, true)),
        };
        let root = root.map_err(|error| anyhow!(error.describe(path, text)))?;
        Ok(Self { text, format, root, line_breaks: text.match_indices('\n').map(|(offset, _)| offset).collect() })
    }

    pub(crate) fn line_of(&self, node: &Node) -> usize {
        self.line_breaks.partition_point(|offset| *offset < node.span.start) + 1
    }

    pub(crate) fn ensure_plain_json(&self, path: &Path, client: &str) -> Result<()> {
        let error = |error: ErrorAt| {
            anyhow!("{}; {client} cannot read that, so the file was left as it is", error.describe(path, self.text))
        };
        json::parse(self.text, false).map(drop).map_err(error)
    }
}

/// The tree of a file, or `None` if the file cannot be read or parsed.
pub(crate) fn read_root(path: &Path) -> Option<Node> {
    Some(Document::parse(path, &rugstop_store::files::read_text(path).ok()?).ok()?.root)
}

impl ErrorAt {
    pub(crate) fn describe(&self, path: &Path, text: &str) -> String {
        let line = text.bytes().take(self.0).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}: line {line}: {}", path.display(), self.1)
    }
}

impl Node {
    pub(crate) fn new(span: Range<usize>, content: Content) -> Self {
        Self { span, key: 0..0, content }
    }

    pub(crate) fn error(&self, problem: impl Into<String>) -> ErrorAt {
        ErrorAt(self.span.start, problem.into())
    }

    /// The value of a member, unless it is null. The key's letter case matters only if several spellings are present.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.exactly(&self.member(key)?.0)
    }

    /// The value of the first of these keys that has one.
    pub(crate) fn get_any(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// The first member with this key, or else with this key in another letter case.
    pub(crate) fn member(&self, key: &str) -> Option<&(String, Self)> {
        let find = |is_match: fn(&str, &str) -> bool| self.pairs().iter().find(|(name, _)| is_match(name, key));
        find(|name, key| name == key).or_else(|| find(str::eq_ignore_ascii_case))
    }

    /// The value under exactly this key, unless it is null. Of duplicates the last counts, as in JavaScript.
    pub(crate) fn exactly(&self, key: &str) -> Option<&Self> {
        let (_, node) = self.pairs().iter().rfind(|(name, _)| name == key)?;
        Some(node).filter(|node| !matches!(node.content, Content::Null))
    }

    /// Follows dotted keys, which VS Code also takes as one: `"mcp.servers"`.
    pub(crate) fn at(&self, keys: &str) -> Option<&Self> {
        self.all_at(keys).into_iter().next()
    }

    pub(crate) fn all_at(&self, keys: &str) -> Vec<&Self> {
        let nested = keys.split_once('.').and_then(|(first, rest)| Some(self.get(first)?.all_at(rest)));
        self.get(keys).into_iter().chain(nested.unwrap_or_default()).collect()
    }

    pub(crate) fn pairs(&self) -> &[(String, Self)] {
        if let Content::Map(members) = &self.content { members } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text) => Some(text),
            Content::Flag(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// Whether it is this boolean. A string that spells it is not.
    pub(crate) fn is(&self, flag: bool) -> bool {
        matches!(self.content, Content::Flag(own) if own == flag)
    }

    /// A map's members. Clients disagree on which of two equal keys counts, so that is refused.
    pub(crate) fn members(&self, what: &str) -> Result<&[(String, Self)], ErrorAt> {
        let Content::Map(members) = &self.content else { return Err(self.error(format!("{what} must be an object"))) };
        let mut seen = BTreeSet::new();
        match members.iter().find(|(key, _)| !seen.insert(key)) {
            Some((key, node)) => Err(node.error(format!("duplicate key `{key}` in {what}; remove one"))),
            None => Ok(members),
        }
    }

    pub(crate) fn texts(&self, what: &str) -> Result<Vec<String>, ErrorAt> {
        let error = || self.error(format!("{what} must be a list of strings"));
        let Content::List(items) = &self.content else { return Err(error()) };
        items.iter().map(|item| item.text().map(str::to_owned).ok_or_else(error)).collect()
    }
}

/// Each scalar of a JSON, TOML or YAML file, with the keys that lead to it. A list's items share their keys.
pub fn leaves(path: &Path, text: &str) -> Result<Vec<(Vec<String>, String)>> {
    fn collect(node: &Node, keys: &mut Vec<String>, found: &mut Vec<(Vec<String>, String)>) {
        found.extend(node.text().map(|text| (keys.clone(), text.to_owned())));
        for item in node.items() {
            collect(item, keys, found);
        }
        for (key, member) in node.pairs() {
            keys.push(key.clone());
            collect(member, keys, found);
            keys.pop();
        }
    }
    let mut found = Vec::new();
    collect(&Document::parse(path, text)?.root, &mut Vec::new(), &mut found);
    Ok(found)
}
