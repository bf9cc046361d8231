//! What stays hidden or unchanged even inside a grant.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::FileStat;

use super::layout::{Layout, Zone, is_companion};
use super::names::{NameTree, fold, split};
use super::paths::{self, Followed, is_within};
use super::repositories::Repositories;
use super::tracked::{Indexes, Tracked};
use super::{Features, git, system_files};
use crate::{Spec, holds_login, is_env_file, is_registry_settings};

/// Packages ship files with all kinds of names, and no client or shell reads those.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];

/// How many files of a protected folder are checked for other names at the start.
const MAX_LINKED_FILES: usize = 64;

/// How far a file is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    ReadOnly,
    Hidden,
}

/// The protected paths and names. Letter case is ignored, since some file systems ignore it.
pub(super) struct Protection {
    pub(super) paths: Vec<(PathBuf, Level)>,
    /// Those of [`Spec::secret_files`] that programs would fail on, and must not find.
    pub(super) absent: Vec<PathBuf>,
    hides_env_files: bool,
    /// Tracked files of other names that count as env files, such as a login or what a link `.env` leads to.
    like_env_files: BTreeSet<PathBuf>,
    /// `paths` again, to look one up.
    places: NameTree,
    patterns: NameTree,
    repositories: Repositories,
    /// Protected files with more than one name, by device and inode.
    linked: BTreeMap<(u64, u64), Level>,
    /// The grants and the links to them and to protected paths. A link put here would redirect them.
    routes: Vec<PathBuf>,
    exempt: Vec<(PathBuf, Zone)>,
}

impl Protection {
    pub(super) fn new(spec: &Spec, layout: &Layout, features: Features) -> Self {
        let (paths, absent, like_env_files, places, patterns, linked, routes, exempt) = Default::default();
        let (repositories, hides_env_files) = (Repositories::new(), spec.hides_env_files);
        let mut own = Self {
            paths,
            absent,
            like_env_files,
            hides_env_files,
            places,
            patterns,
            repositories,
            linked,
            routes,
            exempt,
        };
        for (paths, level) in [(&spec.hidden, Level::Hidden), (&spec.read_only, Level::ReadOnly)] {
            paths.iter().for_each(|path| own.add(path, level));
        }
        own.add_grants(spec, layout, features);
        own
    }

    /// Adds what is protected inside the grants.
    fn add_grants(&mut self, spec: &Spec, layout: &Layout, features: Features) {
        for grant in &layout.grants {
            self.routes.extend(grant.links.iter().map(|link| link.path.clone()).chain([grant.path.clone()]));
            self.exempt.extend(grant.is_exempt.then(|| (grant.path.clone(), grant.zone)));
        }
        let hidden = spec.hidden_names.iter().map(String::as_str).chain(system_files::SECRETS);
        let read_only = spec.read_only_names.iter().map(|name| (name.as_str(), Level::ReadOnly));
        let named: Vec<_> = hidden.map(|name| (name, Level::Hidden)).chain(read_only).collect();
        for (pattern, level) in &named {
            self.patterns.add_pattern(pattern, *level);
        }
        let mut folders: BTreeMap<_, _> = layout.areas.iter().map(|area| (&area.path, area.zone)).collect();
        folders.insert(&layout.working_folder, layout.zone(&layout.working_folder));
        for (folder, zone) in folders {
            if zone == Zone::Write || zone == Zone::Read && !features.has_broker {
                self.look_up(folder, &named, features);
            }
        }
        self.add_repositories(layout);
        let mut indexes = Indexes::default();
        for path in &spec.secret_files {
            self.add_secret_file(path, &mut indexes, layout, features);
        }
    }

    fn add_secret_file(&mut self, named: &Path, indexes: &mut Indexes, layout: &Layout, features: Features) {
        let Some(found) = paths::follow(named) else { return };
        let (path, zone) = (&found.path, layout.zone(&found.path));
        let may_seem_absent = match indexes.look_up(path, layout) {
            Tracked::Unchanged { .. } => {
                self.like_env_files.insert(found.path);
                return;
            }
            // Git fails on such a file even where it need not read it. But many libraries fail on this one otherwise.
            Tracked::Edited { .. } => named.ends_with(".env"),
            Tracked::No => is_env_file(named),
        };
        // The broker's rule for env files lets one out as soon as the user has committed it.
        let has_one_name = path.metadata().is_ok_and(|status| status.is_file() && status.nlink() == 1);
        let is_left_to_broker = features.has_broker && has_one_name && self.env_level(path, zone, None).is_some();
        if !is_left_to_broker {
            self.add_followed(&found, Level::Hidden);
        }
        let is_hidden = self.level(path, zone).max(self.env_level(path, zone, None)) == Some(Level::Hidden);
        // A link may lead out of the grants, and only a root of the server's own would end it there.
        let is_refused = is_hidden || zone == Zone::Outside && !features.has_namespaces;
        self.absent.extend((may_seem_absent && is_refused && path.is_file()).then_some(found.path));
    }

    /// Adds what the repositories at and above each grant keep elsewhere. The broker finds those further down.
    fn add_repositories(&mut self, layout: &Layout) {
        let writable = layout.grants.iter().filter(|grant| grant.zone == Zone::Write).map(|grant| &grant.path);
        let working_folder = Some(&layout.working_folder).filter(|folder| layout.zone(folder) == Zone::Write);
        let folders = BTreeSet::from_iter(writable.chain(working_folder).flat_map(|path| path.ancestors()));
        if !folders.is_empty() {
            self.repositories.named_by_user().iter().for_each(|path| self.add(path, Level::ReadOnly));
        }
        for folder in folders {
            for named in self.repositories.named_by(folder).as_deref().unwrap_or_default() {
                self.add_followed(named, Level::ReadOnly);
            }
        }
    }

    /// Adds what has a protected name at the top of a folder. It may be a link, or have to be covered by a mount.
    fn look_up(&mut self, folder: &Path, named: &[(&str, Level)], features: Features) {
        // Listing a folder takes as long as it is large.
        let expand = |pattern: &str| {
            if features.has_broker && pattern.contains('*') { Vec::new() } else { paths::expand(folder, pattern) }
        };
        for (pattern, level) in named {
            expand(pattern).iter().for_each(|path| self.add(path, *level));
        }
        // The repository of a linked worktree is a grant of its own.
        let is_repository =
            !folder.join(".git").exists() && git::MARKS[..3].iter().all(|mark| folder.join(mark).exists());
        let repository = if is_repository { folder.to_owned() } else { folder.join(".git") };
        for path in git::AT_TOP.map(|name| repository.join(name)) {
            // The broker has finer rules for these.
            if path.is_symlink() || !features.has_broker || !git::is_known_repository(&repository) {
                self.add(&path, Level::ReadOnly);
            }
        }
    }

    fn add(&mut self, path: &Path, level: Level) {
        if let Some(found) = paths::follow(path) {
            self.add_followed(&found, level);
        }
    }

    fn add_followed(&mut self, Followed { path, links, exists }: &Followed, level: Level) {
        self.routes.extend(links.iter().map(|link| link.path.clone()));
        let own = exists.then(|| path.metadata().ok()).flatten();
        let inside = own.iter().filter(|own| own.is_dir()).flat_map(|_| path.read_dir()).flatten().flatten();
        let files = inside.take(MAX_LINKED_FILES).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        for status in files.flat_map(|entry| entry.metadata()).chain(own.clone()) {
            if status.is_file() && status.nlink() > 1 {
                let known = self.linked.entry((status.dev(), status.ino())).or_insert(level);
                *known = level.max(*known);
            }
        }
        self.places.add_path(path, level);
        self.paths.push((path.clone(), level));
    }

    /// How a resolved path in this zone is protected.
    pub(super) fn level(&self, path: &Path, zone: Zone) -> Option<Level> {
        if zone < Zone::System {
            return None;
        }
        let text = fold(path);
        let names = split(&text);
        // Each match is the number of names that it takes of the path.
        let mut matches = Vec::new();
        let mut note = |depth, tree: &NameTree| matches.extend(tree.level.map(|level| (depth, level)));
        self.places.walk(&names, 0, &mut note);
        if zone > Zone::System {
            for start in 0..names.iter().take_while(|name| !PACKAGE_FOLDERS.contains(name)).count() {
                self.patterns.walk(&names, start, &mut note);
            }
            matches.extend(git::protected_depth(&names).map(|depth| (depth, Level::ReadOnly)));
        }
        matches.into_iter().filter_map(|(depth, level)| self.after_exemptions(path, depth, level)).max()
    }

    /// How a file with this status is protected for being an env file or a login. A folder of such a name is none.
    pub(super) fn env_level(&self, path: &Path, zone: Zone, status: Option<&FileStat>) -> Option<Level> {
        let is_login = || {
            status.is_some_and(|status| paths::is_kind(status, libc::S_IFREG))
                && is_registry_settings(path)
                && paths::read(path).is_ok_and(|text| holds_login(&String::from_utf8_lossy(&text)))
        };
        let is_named = self.hides_env_files
            && zone > Zone::System
            && (is_env_file(path) || self.like_env_files.contains(path) || is_login());
        let goes_with_grant = |(own, zone): &(PathBuf, Zone)| *zone == Zone::Write && is_companion(path, own);
        let is_folder = status.is_some_and(|status| paths::is_kind(status, libc::S_IFDIR));
        if !is_named || is_folder || is_in_packages(path) || self.exempt.iter().any(goes_with_grant) {
            return None;
        }
        self.after_exemptions(path, paths::names(path).count(), Level::Hidden)
    }

    /// Whether the last name of this path hides it, unless it is granted on purpose.
    pub(super) fn has_hidden_name(&self, path: &Path) -> bool {
        let (text, mut is_hidden) = (fold(path), false);
        let names = split(&text);
        let last = names.len().saturating_sub(1);
        self.patterns.walk(&names, last, &mut |_, tree| is_hidden |= tree.level == Some(Level::Hidden));
        is_hidden && !is_in_packages(path)
    }

    fn after_exemptions(&self, path: &Path, depth: usize, level: Level) -> Option<Level> {
        // A file's companions are let out of a protected folder with it, unless they are protected themselves.
        let lifting = self.exempt.iter().filter(|(own, zone)| {
            let own_depth = paths::names(own).count();
            let goes_with_it = *zone == Zone::Write && own_depth > depth && is_companion(path, own);
            goes_with_it || is_within(path, own) && own_depth >= depth
        });
        match lifting.map(|(_, zone)| *zone).max() {
            None => Some(level),
            Some(Zone::Write) => None,
            Some(_) => Some(Level::ReadOnly),
        }
    }

    /// How a file is protected under another of its names.
    pub(super) fn level_of_file(&self, path: &Path, status: &FileStat) -> Option<Level> {
        let level = *self.linked.get(&(status.st_dev, status.st_ino))?;
        let is_own_name = self.paths.iter().any(|(protected, _)| is_within(path, protected));
        if is_own_name { None } else { self.after_exemptions(path, paths::names(path).count(), level) }
    }

    /// Whether a symbolic link at this path would decide where a grant or a protected path leads.
    pub(super) fn is_on_route(&self, path: &Path) -> bool {
        let text = fold(path);
        let names = split(&text);
        self.places.leads_through(&names)
            || self.routes.iter().any(|route| is_within_any_case(route, path))
            || (0..names.len()).any(|start| self.patterns.goes_on_after(&names, start))
            || git::is_on_route(&names)
    }

    pub(super) fn is_above_protected(&self, path: &Path) -> bool {
        self.places.leads_through(&split(&fold(path)))
    }

    /// Whether a repository above this path has its hooks or settings there, or would be led to others by a link there.
    pub(super) fn is_named_by_repository(&self, path: &Path, is_link: bool, layout: &Layout) -> bool {
        let covers = |named: &Followed| {
            let depth = paths::names(&named.path).count();
            let mut route = named.links.iter().map(|link| &link.path).chain([&named.path]);
            is_within_any_case(path, &named.path) && self.after_exemptions(path, depth, Level::ReadOnly).is_some()
                || is_link && route.any(|step| is_within_any_case(step, path))
        };
        let folders = path.ancestors().skip(1).take_while(|folder| layout.zone(folder) >= Zone::Read);
        folders.filter_map(|folder| self.repositories.named_by(folder)).any(|named| named.iter().any(covers))
    }
}

/// Whether a link at this path is expected to lead into a package: it is in one, or it is a package's program.
pub(super) fn may_link_to_packages(link: &Path) -> bool {
    is_in_packages(link) || link.parent().is_some_and(|folder| folder.ends_with("bin"))
}

/// Whether a link with this text would show a package's files, whose names are not protected, under another path.
pub(super) fn leads_to_packages(link: &Path, text: &Path) -> bool {
    // The text counts too, since the links on its way can be changed later.
    is_in_packages(text) || paths::follow(&link.with_file_name(text)).is_some_and(|found| is_in_packages(&found.path))
}

pub(super) fn is_in_packages(path: &Path) -> bool {
    paths::names(path).any(|name| PACKAGE_FOLDERS.iter().any(|folder| name.eq_ignore_ascii_case(folder)))
}

fn is_within_any_case(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_bytes();
    let Some((start, rest)) = path.as_os_str().as_bytes().split_at_checked(folder.len()) else { return false };
    (matches!(rest.first(), None | Some(b'/')) || folder.len() == 1) && start.eq_ignore_ascii_case(folder)
}
