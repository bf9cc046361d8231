//! The ways in which a client switches an entry off. What is not known to be off is checked.

use std::collections::BTreeMap;

use crate::document::{Document, Node};
use crate::places::plugin_root;
use crate::{Config, Entry, Scope};

/// The first of a client's switches that is set decides. In a key, `PROJECT`, `PLUGIN` and `SERVER` stand for the
/// entry's. An empty `file` is the config itself, if that is a `settings.json`.
pub(crate) enum Switch {
    /// `enabled` in the entry.
    Enabled,
    /// `disabled` in the entry.
    Disabled,
    /// A list of the servers that are off, for the project's configs whose path ends in `of`, or for all.
    Listed { of: &'static str, file: &'static str, key: &'static str },
    /// A list of the only servers that are on.
    Unlisted { key: &'static str },
    /// A flag that is `false`.
    Off { file: &'static str, key: &'static str },
    /// A flag that is `true`, in a file that overrides the switches after this one.
    On { file: &'static str, key: &'static str },
}

pub(crate) struct Switches<'a> {
    config: &'a Config,
    own: &'a Node,
    /// A file that cannot be read switches nothing off.
    others: BTreeMap<&'static str, Vec<Node>>,
}

impl<'a> Switches<'a> {
    pub(crate) fn new(config: &'a Config, own: &'a Node) -> Self {
        Self { config, own, others: BTreeMap::new() }
    }

    pub(crate) fn is_off(&mut self, entry: &Entry, node: &Node) -> bool {
        let config = self.config;
        let names_it = |list: &Node| list.items().iter().any(|name| name.text() == Some(&entry.name));
        // A name can come from a variable, and is not always compared letter for letter.
        let may_name_it = |list: &Node| {
            let mut names = list.items().iter().filter_map(Node::text);
            names.any(|name| name.trim().eq_ignore_ascii_case(&entry.name) || name.contains(['$', '*']))
        };
        let verdict = |switch: &Switch| match *switch {
            Switch::Enabled => Some(node.exactly("enabled")?.is(false)),
            Switch::Disabled => Some(node.exactly("disabled")?.is(true)),
            Switch::Listed { of, file, key } => {
                let applies = of.is_empty() || (config.scope == Scope::Project && config.path.ends_with(of));
                (applies && self.holds(file, key, entry, names_it)).then_some(true)
            }
            Switch::Unlisted { key } => {
                self.holds("", key, entry, |list| !list.items().is_empty() && !may_name_it(list)).then_some(true)
            }
            Switch::Off { file, key } => self.holds(file, key, entry, |flag| flag.is(false)).then_some(true),
            Switch::On { file, key } => self.holds(file, key, entry, |flag| flag.is(true)).then_some(false),
        };
        config.client.switches.iter().find_map(verdict).unwrap_or(false)
    }

    fn holds(&mut self, file: &'static str, key: &str, entry: &Entry, test: impl Fn(&Node) -> bool) -> bool {
        let Config { places, path, .. } = self.config;
        let read = || {
            let root = |path: std::path::PathBuf| {
                Some(Document::parse(&path, &rugstop_store::files::read_text(&path).ok()?).ok()?.root)
            };
            places.find(file).into_iter().filter_map(root).collect()
        };
        let roots: &[Node] = match file {
            "" if path.ends_with("settings.json") => std::slice::from_ref(self.own),
            "" => &[],
            _ => self.others.entry(file).or_insert_with(read),
        };
        let value = |root| {
            key.split('.').try_fold(root, |node: &Node, step| match step {
                "PROJECT" => node.exactly(entry.project.as_ref().unwrap_or(&places.root).to_str()?),
                "SERVER" => node.exactly(&entry.name),
                "PLUGIN" => {
                    let mut names = plugin_root(path)?.iter().rev().skip(1);
                    node.exactly(&format!("{}@{}", names.next()?.display(), names.next()?.display()))
                }
                _ => node.exactly(step),
            })
        };
        roots.iter().filter_map(value).any(test)
    }
}
