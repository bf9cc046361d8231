//! Reads the server entries of a config file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::config::{Config, MANIFEST};
use crate::dialect::Preference;
use crate::document::{Content, Document, ErrorAt, Node};
use crate::entry::{self, Entry, ONE_LINE_NAME, Server};
use crate::switches::Switches;
use crate::table::ONE_LINE;

impl Config {
    pub fn read(self: &Arc<Self>) -> Result<Vec<Entry>> {
        self.parse(&rugstop_store::files::read_text(&self.path)?)
    }

    pub fn parse(self: &Arc<Self>, text: &str) -> Result<Vec<Entry>> {
        let document = Document::parse(&self.path, text)?;
        let mut switches = Switches::new(self, &document.root);
        let switched = |(entry, node): (Entry, Node)| Entry { is_disabled: switches.is_off(&entry, &node), ..entry };
        Ok(self.entries(&document)?.into_iter().map(switched).collect())
    }

    /// Each entry with its node as the client sees it. `is_disabled` is not set yet.
    pub(crate) fn entries(self: &Arc<Self>, document: &Document) -> Result<Vec<(Entry, Node)>> {
        let root = &document.root;
        let read = || {
            root.members("the file")?;
            let mut sections = Vec::from_iter(self.sections(root).into_iter().map(|section| (None, section)));
            // Claude Code's local scope.
            for (project, settings) in root.get("projects").map(Node::pairs).unwrap_or_default() {
                let section = settings.get("mcpServers").filter(|_| Path::new(project).is_dir());
                sections.extend(section.map(|section| (Some(PathBuf::from(project)), ("mcpServers", section))));
            }
            let (mut entries, mut earlier) = (Vec::<(Entry, Node)>::new(), BTreeMap::<String, usize>::new());
            for (project, (key, section)) in sections {
                let start = entries.len();
                for (name, node) in servers_in(key, section)? {
                    let view = self.client.dialect.view(node);
                    let mut entry = entry::read(self, document, name, project.clone(), &view);
                    if let Some((first, _)) = earlier.get(&entry.label()).map(|index| &entries[*index]) {
                        if self.client.dialect.prefers != Preference::Neither {
                            continue;
                        } else if first.server != entry.server {
                            let error = node.error(format!("two servers are named `{}`; remove one", entry.name));
                            entry.server = Server::Invalid(error.describe(&self.path, document.text));
                        }
                    }
                    entries.push((entry, view));
                }
                earlier
                    .extend(entries.iter().enumerate().skip(start).map(|(index, (entry, _))| (entry.label(), index)));
            }
            Ok(entries)
        };
        read().map_err(|error: ErrorAt| anyhow::anyhow!(error.describe(&self.path, document.text)))
    }

    /// The parts of the file that may list servers. In some clients, a name in an earlier part hides that in a later
    /// one.
    fn sections<'a>(&self, root: &'a Node) -> Vec<(&'static str, &'a Node)> {
        let mut sections = Vec::new();
        for key in self.client.keys.iter().copied() {
            let whole_file = sections.is_empty().then_some(root);
            for node in if key.is_empty() { Vec::from_iter(whole_file) } else { root.all_at(key) } {
                // These keys can hold other settings, and a plugin can name a file there.
                let is_certain = !matches!(key, "" | "mcp" | "extensions" | "servers")
                    || (self.is_known() && self.client.keys[0] == key);
                let has_servers = node.pairs().iter().any(|(_, entry)| entry::has_server(entry));
                match &node.content {
                    _ if key == ONE_LINE => {
                        sections.extend(node.text().filter(|line| !line.is_empty()).map(|_| (key, node)));
                    }
                    Content::List(parts) if self.path.ends_with(MANIFEST) => {
                        sections.extend(parts.iter().filter(|part| part.text().is_none()).map(|part| (key, part)));
                    }
                    _ if has_servers || (is_certain && node.text().is_none()) => sections.push((key, node)),
                    _ => {}
                }
            }
        }
        sections
    }
}

/// A map by name or, as Continue has it, a list of entries with names.
fn servers_in<'a>(key: &str, section: &'a Node) -> Result<Vec<(String, &'a Node)>, ErrorAt> {
    if key == ONE_LINE {
        return Ok(vec![(ONE_LINE_NAME.to_owned(), section)]);
    } else if let Content::List(entries) = &section.content {
        let name = |index: usize, entry: &Node| {
            let name = entry.get("name").or(entry.get("uses")).and_then(Node::text);
            name.map_or_else(|| format!("entry {}", index + 1), str::to_owned)
        };
        return Ok(entries.iter().enumerate().map(|(index, entry)| (name(index, entry), entry)).collect());
    }
    let members = section.members(&format!("`{key}`"))?.iter();
    // Beside the servers there may be settings, and comments in the form `"_comment": "…"`.
    let is_server = |(name, node): &&(String, Node)| match key {
        "" => entry::has_server(node),
        "mcp" if matches!(name.as_str(), "servers" | "timeout") => {
            node.get("type").is_some_and(|kind| kind.text().is_some())
        }
        "mcp" => matches!(node.content, Content::Map(_)),
        _ => !(node.text().is_some() && name.starts_with(['_', '$', '/'])),
    };
    Ok(members.filter(is_server).map(|(name, node)| (name.clone(), node)).collect())
}
