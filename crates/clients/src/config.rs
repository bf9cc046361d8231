//! One client's file: where it is, whose it is, and which entries it has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use rugstop_store::files::RealPath;

use crate::dialect::Preference;
use crate::document::{Content, Document, Fault, Node};
use crate::entry::{self, Entry, ONE_LINE_NAME};
use crate::places::{plugin_root, scope_of};
use crate::switches::Switches;
use crate::table::{Inherits, ONE_LINE, PLUGIN_FILES, UNKNOWN};
use crate::{CLIENTS, Client, Places, Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Project,
    User,
}

/// A file from which a client takes its servers.
#[derive(Clone)]
pub struct Config {
    /// Absolute.
    pub path: PathBuf,
    pub client: &'static Client,
    pub scope: Scope,
    /// Its `root` is the project that the client has open, and its `cwd` is where servers start.
    pub places: Places,
    /// It lies above the project. Its client loads it here too, but it belongs to the lock of its own folder.
    pub is_of_parent: bool,
}

impl Config {
    fn new(path: PathBuf, client: &'static Client, scope: Scope, places: Places) -> Self {
        Self { path, client, scope, places, is_of_parent: false }
    }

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
        let with_named = in_scope(scope).flat_map(|(client, path)| {
            let named = named_by_plugin(&path);
            [path].into_iter().chain(named).map(move |path| (client, path))
        });
        let found = with_named.filter(|(_, path)| path.is_file() && seen.insert(path.clone()));
        found.map(|(client, path)| Arc::new(Self::new(path, client, scope, places.clone()))).collect()
    }

    /// The project files in `folder` that a client also loads when it is started further down, in `places.cwd`.
    pub fn inherited(places: &Places, folder: &Path) -> Vec<Self> {
        let repository = places.cwd.ancestors().find(|above| above.join(".git").exists());
        let is_in_repository = repository.map(|top| folder.starts_with(top));
        let is_loaded = |config: &Arc<Self>| match config.client.inherits {
            Inherits::Nothing => false,
            Inherits::Repository => is_in_repository == Some(true),
            Inherits::RepositoryOrAll => is_in_repository != Some(false),
            Inherits::All => true,
        };
        let found = Self::discover(&Places { root: folder.to_owned(), ..places.clone() }, Scope::Project);
        found.into_iter().filter(is_loaded).map(Arc::unwrap_or_clone).collect()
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
        let in_plugins =
            CLIENTS.iter().filter(|client| client.id == "claude-code").map(|client| (client, PLUGIN_FILES));
        let users = known().chain(in_plugins).filter(|(_, place)| scope_of(place) == Scope::User).find_map(
            |(client, place)| {
                let path = [&given, &real].into_iter().find(|path| is_at(places, place, path))?.clone();
                Some(Self::new(path, client, Scope::User, places.clone()))
            },
        );
        // The path as it was given counts too, since a client's folder can be a link to one of another name.
        let in_project = |path: &PathBuf| {
            known().filter(|(_, place)| scope_of(place) == Scope::Project).find_map(|(client, place)| {
                let folder = path.ancestors().nth(place.matches('/').count())?;
                let root = folder.real().unwrap_or_else(|_| folder.to_owned());
                let (path, places) = (root.join(path.strip_prefix(folder).ok()?), Places { root, ..places.clone() });
                is_at(&places, place, &path).then(|| Self::new(path, client, Scope::Project, places))
            })
        };
        let projects = || [&given, &real].into_iter().find_map(in_project);
        let unknown = || Self::new(real.clone(), &UNKNOWN, Scope::Project, places.clone());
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
        let switched = |(entry, node): (Entry, Node)| Entry { is_disabled: switches.is_off(&entry, &node), ..entry };
        Ok(self.entries(&document)?.into_iter().map(switched).collect())
    }

    /// Each entry with its node as the client sees it, and none of them disabled.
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
                            let fault = node.fault(format!("the file has another server `{}`; remove one", entry.name));
                            entry.server = Server::Invalid(fault.located(&self.path, document.text));
                        }
                    }
                    entries.push((entry, view));
                }
                earlier
                    .extend(entries.iter().enumerate().skip(start).map(|(index, (entry, _))| (entry.label(), index)));
            }
            Ok(entries)
        };
        read().map_err(|fault: Fault| anyhow::anyhow!(fault.located(&self.path, document.text)))
    }

    /// All that the client may read. Where its order is known, a name in an earlier one hides the same in a later one.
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

const MANIFEST: &str = ".claude-plugin/plugin.json";

/// The JSON files in a plugin that its manifest names as `mcpServers`. The manifest's own faults show when it is read.
fn named_by_plugin(manifest: &Path) -> Vec<PathBuf> {
    let read = || {
        let folder = plugin_root(manifest).filter(|_| manifest.ends_with(MANIFEST))?;
        let root = Document::parse(manifest, &rugstop_store::files::read_text(manifest).ok()?).ok()?.root;
        let named = root.get("mcpServers")?;
        let names = named.items().iter().chain([named]).filter_map(Node::text);
        let names = names.filter(|name| ![".mcpb", ".dxt"].iter().any(|ending| name.ends_with(ending)));
        let inside = |name: &str| {
            let mut path = folder.to_owned();
            for part in Path::new(name.trim_start_matches("${CLAUDE_PLUGIN_ROOT}/")).components() {
                match part {
                    Component::CurDir => {}
                    Component::ParentDir => _ = path.pop(),
                    part => path.push(part),
                }
            }
            path.starts_with(folder).then_some(path)
        };
        Some(names.filter_map(inside).collect())
    };
    read().unwrap_or_default()
}

/// A map by name or, as Continue has it, a list of entries with names.
fn servers_in<'a>(key: &str, section: &'a Node) -> Result<Vec<(String, &'a Node)>, Fault> {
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
