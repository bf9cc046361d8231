//! Tells whether a client has an entry switched off. If that is unclear, the entry counts as on.

use std::collections::BTreeMap;

use crate::dialect::Switch;
use crate::dirs::plugin_root;
use crate::document::{Node, read_root};
use crate::{Config, Entry, Scope};

/// Looks up the on and off settings for one config's entries, and caches the other files that it reads.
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
        let Config { dirs, path, .. } = self.config;
        let read = || dirs.find(file).iter().filter_map(|path| read_root(path)).collect();
        let roots: &[Node] = match file {
            "" if path.ends_with("settings.json") => std::slice::from_ref(self.own),
            "" => &[],
            _ => self.others.entry(file).or_insert_with(read),
        };
        let value = |root| {
            key.split('.').try_fold(root, |node: &Node, step| match step {
                "PROJECT" => node.exactly(entry.project.as_ref().unwrap_or(&dirs.root).to_str()?),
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
