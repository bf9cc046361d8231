//! A config file as a tree whose nodes know where they stand in the text.

mod json;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow};

pub(crate) struct Node {
    pub(crate) span: Range<usize>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Null,
    /// A string, or a number or boolean as it was written.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// What went wrong, and at which byte.
pub(crate) struct Fault(pub(crate) usize, pub(crate) String);

pub(crate) struct Document {
    pub(crate) text: String,
    pub(crate) root: Node,
}

impl Document {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = rugstop_store::files::read_text(path)?;
        match json::parse(&text) {
            Ok(root) => Ok(Self { text, root }),
            Err(fault) => Err(anyhow!("{}", fault.located(path, &text))),
        }
    }
}

impl Fault {
    pub(crate) fn located(&self, path: &Path, text: &str) -> String {
        let line = text.bytes().take(self.0).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}: line {line}: {}", path.display(), self.1)
    }
}

impl Node {
    pub(crate) fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault(self.span.start, problem.into())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Content::Map(members) = &self.content else { return None };
        members.iter().find(|(name, node)| name == key && !matches!(node.content, Content::Null)).map(|(_, node)| node)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Content::Scalar(text) = &self.content { Some(text) } else { None }
    }

    /// A map's members. Clients disagree on which of two equal keys counts, so that is refused.
    pub(crate) fn members(&self, what: &str) -> Result<&[(String, Self)], Fault> {
        let Content::Map(members) = &self.content else { return Err(self.fault(format!("{what} must be an object"))) };
        let mut seen = BTreeSet::new();
        match members.iter().find(|(key, _)| !seen.insert(key)) {
            Some((key, node)) => Err(node.fault(format!("duplicate key `{key}` in {what}; remove one"))),
            None => Ok(members),
        }
    }

    pub(crate) fn texts(&self, what: &str) -> Result<Vec<String>, Fault> {
        let fault = || self.fault(format!("{what} must be a list of strings"));
        let Content::List(items) = &self.content else { return Err(fault()) };
        items.iter().map(|item| item.text().map(str::to_owned).ok_or_else(fault)).collect()
    }
}
