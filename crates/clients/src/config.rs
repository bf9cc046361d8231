//! One client's file: where it is, whose it is, and which entries it has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use rugstop_store::files::RealPath;

use crate::document::{Content, Document, Fault, Node};
use crate::entry::{self, Entry};
use crate::places::scope_of;
use crate::switches::Switches;
use crate::table::UNKNOWN;
use crate::{CLIENTS, Client, Places};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Project,
    User,
}

#[derive(Clone)]
pub struct Config {
    /// Absolute.
    pub path: PathBuf,
    pub client: &'static Client,
    pub scope: Scope,
    /// Its `root` is the project that the client has open, and its `cwd` is where servers start.
    pub places: Places,
}

impl Config {
    /// Every client's files that exist, each once.
    pub fn discover(places: &Places, scope: Scope) -> Vec<Arc<Self>> {
        let mut seen = BTreeSet::new();
        let in_scope = |scope: Scope| {
            let paths = CLIENTS.iter().flat_map(|client| client.files.iter().map(move |path| (client, path)));
            let paths = paths.filter(move |(_, path)| scope_of(path) == scope);
            paths.flat_map(|(client, path)| places.find(path).into_iter().map(move |path| (client, path)))
        };
        if scope == Scope::Project && places.root == places.home {
            // In the home folder, a project's places are the user's.
            seen.extend(in_scope(Scope::User).map(|(_, path)| path));
        }
        let places =
            Places { cwd: if scope == Scope::Project { &places.root } else { &places.cwd }.clone(), ..places.clone() };
        let found = in_scope(scope).filter(|(_, path)| path.is_file() && seen.insert(path.clone()));
        found.map(|(client, path)| Arc::new(Self { path, client, scope, places: places.clone() })).collect()
    }

    /// A file that someone has named, whose place says whose it is.
    pub fn named(places: &Places, path: &Path) -> Arc<Self> {
        let given = places.cwd.join(path);
        let real = given.parent().and_then(|folder| folder.real().ok()).zip(given.file_name());
        let real = real.map_or_else(|| given.clone(), |(folder, name)| folder.join(name));
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_at = |places: &Places, place: &str, path: &Path| {
            let mut patterns = places.patterns(place).into_iter().filter_map(|pattern| Pattern::new(&pattern).ok());
            patterns.any(|pattern| pattern.matches_path_with(path, options))
        };
        let known = || CLIENTS.iter().flat_map(|client| client.files.iter().map(move |place| (client, *place)));
        let users = known().filter(|(_, place)| scope_of(place) == Scope::User).find_map(|(client, place)| {
            let path = [&given, &real].into_iter().find(|path| is_at(places, place, path))?.clone();
            Some(Self { path, client, scope: Scope::User, places: places.clone() })
        });
        let projects = || {
            known().filter(|(_, place)| scope_of(place) == Scope::Project).find_map(|(client, place)| {
                let root = real.ancestors().nth(place.matches('/').count())?.to_owned();
                let places = Places { root, ..places.clone() };
                is_at(&places, place, &real).then(|| Self { path: real.clone(), client, scope: Scope::Project, places })
            })
        };
        let unknown = || Self { path: real.clone(), client: &UNKNOWN, scope: Scope::Project, places: places.clone() };
        Arc::new(users.or_else(projects).unwrap_or_else(unknown))
    }

    pub fn is_known(&self) -> bool {
        self.client.id != UNKNOWN.id
    }

    /// The ids of the clients that load it.
    pub fn readers(&self) -> Vec<&'static str> {
        let is_shared = self.scope == Scope::Project && self.path.ends_with(".mcp.json");
        [self.client.id, "vscode", "copilot-cli"][..if is_shared { 3 } else { 1 }].to_vec()
    }

    /// An administrator's file, which rugstop reads and never edits.
    pub fn is_managed(&self) -> bool {
        self.scope == Scope::User && (self.path.starts_with("/etc") || self.path.starts_with("/Library"))
    }

    pub fn read(self: &Arc<Self>) -> Result<Vec<Entry>> {
        self.parse(&rugstop_store::files::read_text(&self.path)?)
    }

    pub fn parse(self: &Arc<Self>, text: &str) -> Result<Vec<Entry>> {
        let document = Document::parse(&self.path, text)?;
        let mut switches = Switches::new(self, &document.root);
        let mut entries: Vec<_> = self.entries(&document)?.into_iter().map(|(entry, _)| entry).collect();
        entries.iter_mut().for_each(|entry| entry.is_disabled |= switches.is_off(entry));
        Ok(entries)
    }

    /// Each entry with its node, and disabled only if it says so itself.
    pub(crate) fn entries<'a>(self: &Arc<Self>, document: &'a Document) -> Result<Vec<(Entry, &'a Node)>> {
        let root = &document.root;
        let read = || {
            root.members("the file")?;
            let mut sections = Vec::from_iter(self.section(root).map(|section| (None, section)));
            // Claude Code's local scope.
            for (project, settings) in root.get("projects").map(Node::pairs).unwrap_or_default() {
                let section = settings.get("mcpServers").filter(|_| Path::new(project).is_dir());
                sections.extend(section.map(|section| (Some(PathBuf::from(project)), ("mcpServers", section))));
            }
            let mut entries = Vec::new();
            for (project, (key, section)) in sections {
                for (name, node) in servers_in(key, section)? {
                    entries.push((entry::read(self, document, name, project.clone(), node), node));
                }
            }
            Ok(entries)
        };
        read().map_err(|fault: Fault| anyhow::anyhow!(fault.located(&self.path, document.text)))
    }

    fn section<'a>(&self, root: &'a Node) -> Option<(&'static str, &'a Node)> {
        self.client.keys.iter().find_map(|key| {
            let node = if key.is_empty() { Some(root) } else { root.at(key) }?;
            // These keys can hold other settings, and a plugin can name a file there.
            let is_certain = !matches!(*key, "" | "mcp" | "extensions" | "servers") && node.text().is_none();
            let has_servers = node.pairs().iter().any(|(_, entry)| entry::has_server(entry));
            (is_certain || has_servers || (self.is_known() && self.client.keys[0] == *key && node.text().is_none()))
                .then_some((*key, node))
        })
    }
}

/// A map by name or, as Continue has it, a list of entries with names.
fn servers_in<'a>(key: &str, section: &'a Node) -> Result<Vec<(String, &'a Node)>, Fault> {
    if let Content::List(entries) = &section.content {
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
        "mcp" => matches!(node.content, Content::Map(_)),
        _ => !(node.text().is_some() && name.starts_with(['_', '$', '/'])),
    };
    Ok(members.filter(is_server).map(|(name, node)| (name.clone(), node)).collect())
}
