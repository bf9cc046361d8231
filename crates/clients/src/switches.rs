//! The places outside an entry in which a client switches it off.

use std::collections::BTreeMap;

use crate::document::{Document, Node};
use crate::places::plugin_root;
use crate::{Config, Entry, Scope};

/// In a key, `PROJECT`, `PLUGIN` and `SERVER` stand for the entry's. An empty `file` is the config itself.
pub(crate) enum Switch {
    /// A list of the servers that are off, for the project's configs whose path ends in `of`, or for all.
    Listed { of: &'static str, file: &'static str, key: &'static str },
    /// A list of the only servers that are on.
    Unlisted { key: &'static str },
    /// A flag that is `false`.
    Flags { file: &'static str, key: &'static str },
}

pub(crate) struct Switches<'a> {
    config: &'a Config,
    own: &'a Node,
    /// A file that cannot be read switches nothing off.
    others: BTreeMap<&'static str, Option<Node>>,
}

impl<'a> Switches<'a> {
    pub(crate) fn new(config: &'a Config, own: &'a Node) -> Self {
        Self { config, own, others: BTreeMap::new() }
    }

    pub(crate) fn is_off(&mut self, entry: &Entry) -> bool {
        let config = self.config;
        let is_in = |list: &Node| list.items().iter().any(|name| name.text() == Some(&entry.name));
        config.client.switches.iter().any(|switch| match *switch {
            Switch::Listed { of, file, key } => {
                (of.is_empty() || (config.scope == Scope::Project && config.path.ends_with(of)))
                    && self.look_up(file, key, entry).is_some_and(is_in)
            }
            Switch::Unlisted { key } => {
                self.look_up("", key, entry).is_some_and(|list| !list.items().is_empty() && !is_in(list))
            }
            Switch::Flags { file, key } => self.look_up(file, key, entry).and_then(Node::text) == Some("false"),
        })
    }

    fn look_up(&mut self, file: &'static str, key: &str, entry: &Entry) -> Option<&Node> {
        let Config { places, path, .. } = self.config;
        let read = || {
            let path = places.find(file).pop()?;
            Some(Document::parse(&path, &rugstop_store::files::read_text(&path).ok()?).ok()?.root)
        };
        let root = if file.is_empty() { self.own } else { self.others.entry(file).or_insert_with(read).as_ref()? };
        key.split('.').try_fold(root, |node, step| match step {
            "PROJECT" => node.get(entry.project.as_ref().unwrap_or(&places.root).to_str()?),
            "SERVER" => node.get(&entry.name),
            "PLUGIN" => {
                let mut names = plugin_root(path)?.iter().rev().skip(1);
                node.get(&format!("{}@{}", names.next()?.display(), names.next()?.display()))
            }
            _ => node.get(step),
        })
    }
}
