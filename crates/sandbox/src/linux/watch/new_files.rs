//! Finds the protected files that appear in the folders which the server can change.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::FileType;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use crate::linux::layout::{Layout, Zone};
use crate::linux::names::{fold, split};
use crate::linux::protection::{self, Protection};
use crate::linux::{git, paths};

/// Each folder costs time at the start, and one of the watches that all of a user's programs share.
const MAX_FOLDERS_AT_ONCE: usize = 1000;
const MAX_FOLDERS: usize = 4000;

pub(super) struct NewFiles<'a> {
    layout: &'a Layout,
    protection: &'a Protection,
    /// Without it, as when the user's editors have taken them all, every check lists the folders.
    inotify: Option<Inotify>,
    folders: HashMap<WatchDescriptor, PathBuf>,
    /// The protected files that are not new. An editor may replace them.
    known: BTreeSet<PathBuf>,
    has_started: bool,
}

impl<'a> NewFiles<'a> {
    pub(super) fn new(layout: &'a Layout, protection: &'a Protection) -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let (folders, known) = Default::default();
        let mut own = Self { layout, protection, inotify, folders, known, has_started: false };
        own.search(own.tops());
        Self { has_started: true, ..own }
    }

    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Those that have appeared since the last call.
    pub(super) fn take(&mut self) -> Vec<PathBuf> {
        let (mut changed, mut has_missed) = (BTreeSet::new(), self.inotify.is_none());
        let mut leaving = None;
        while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
            for event in events {
                has_missed |= event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW);
                if event.mask.contains(AddWatchFlags::IN_IGNORED) {
                    self.folders.remove(&event.wd);
                }
                let Some((folder, name)) = self.folders.get(&event.wd).zip(event.name) else { continue };
                let path = folder.join(name);
                if event.mask.contains(AddWatchFlags::IN_MOVED_FROM | AddWatchFlags::IN_ISDIR) {
                    leaving = Some((event.cookie, path));
                    continue;
                }
                if let Some((_, old)) = leaving.take_if(|(cookie, _)| *cookie == event.cookie) {
                    self.note_moved_folder(&old, &path);
                }
                changed.insert(path);
            }
        }
        let (mut found, mut folders) = (Vec::new(), if has_missed { self.tops() } else { VecDeque::new() });
        for (path, status) in changed.into_iter().filter_map(|path| Some((path.clone(), path.symlink_metadata().ok()?)))
        {
            self.sort(path, status.file_type(), &mut found, &mut folders);
        }
        found.extend(self.search(folders));
        found
    }

    /// A file is new again if it comes back.
    pub(super) fn forget(&mut self, path: &Path) {
        self.known.remove(path);
    }

    /// The files in a folder are no newer for its new name, unless that is a part of what protects them.
    fn note_moved_folder(&mut self, old: &Path, new: &Path) {
        if !self.protection.is_on_route(new) && self.protection.level(new, Zone::Write).is_none() {
            let inside = self.known.iter().filter_map(|path| path.strip_prefix(old).ok());
            self.known.extend(Vec::from_iter(inside.map(|rest| new.join(rest))));
        }
        self.known.retain(|path| !path.starts_with(old));
    }

    /// The grants, and the folders around the known places, however deep those lie.
    fn tops(&self) -> VecDeque<PathBuf> {
        let grants = self.layout.areas.iter().map(|area| &*area.path).chain([&*self.layout.working_folder]);
        let around = self.protection.paths.iter().flat_map(|(path, _)| path.ancestors().skip(1));
        let all = BTreeSet::from_iter(grants.chain(around)).into_iter();
        all.filter(|path| self.layout.zone(path) == Zone::Write && path.is_dir()).map(Path::to_owned).collect()
    }

    /// Watches these folders and those below them, the nearest first. Gives the new protected files there.
    fn search(&mut self, mut folders: VecDeque<PathBuf>) -> Vec<PathBuf> {
        let events = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVE | AddWatchFlags::IN_CLOSE_WRITE;
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(folder) = folders.pop_front().filter(|_| seen.len() < MAX_FOLDERS_AT_ONCE) {
            if !seen.insert(folder.clone()) {
                continue;
            }
            // The watch comes first, so that no file can appear between it and the listing.
            let inotify = self.inotify.as_ref().filter(|_| self.folders.len() < MAX_FOLDERS);
            let watch = inotify.and_then(|inotify| inotify.add_watch(&folder, events).ok());
            self.folders.extend(watch.map(|watch| (watch, folder.clone())));
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let Ok(kind) = entry.file_type() else { continue };
                self.sort(entry.path(), kind, &mut found, &mut folders);
            }
        }
        found
    }

    fn sort(&mut self, path: PathBuf, kind: FileType, found: &mut Vec<PathBuf>, folders: &mut VecDeque<PathBuf>) {
        // The settings of the user's repositories must become known, however harmless they are now.
        let is_allowed = || self.has_started && is_from_git_init(&path, kind);
        let is_protected = self.protection.level(&path, Zone::Write).is_some() && !is_allowed()
            || kind.is_symlink() && !protection::is_in_packages(&path) && self.protection.is_on_route(&path);
        let is_plain_folder = kind.is_dir() && !protection::is_in_packages(&path) && !is_git_data(&path);
        if (is_protected || is_plain_folder) && self.layout.zone(&path) == Zone::Write {
            found.extend((is_protected && self.known.insert(path.clone())).then(|| path.clone()));
            folders.extend(is_plain_folder.then_some(path));
        }
    }
}

/// Whether `git init` or `git worktree add` makes such a file.
fn is_from_git_init(path: &Path, kind: FileType) -> bool {
    let (folded, text) = (fold(path), || kind.is_file().then(|| paths::read(path).ok()).flatten());
    path.ends_with(".git/hooks") && kind.is_dir()
        || path.extension().is_some_and(|end| end == "sample")
        || git::is_settings(&split(&folded)) && text().is_some_and(|text| git::is_harmless_change(b"", &text))
        || path.ends_with("commondir")
            && path.ancestors().nth(2).is_some_and(|above| above.ends_with("worktrees"))
            && text().is_some_and(|text| matches!(text.trim_ascii_end(), b"" | b"../.."))
}

/// There are many of these folders, and nothing in them is run.
fn is_git_data(folder: &Path) -> bool {
    ["objects", "refs", "logs"].iter().any(|name| folder.ends_with(name))
        && folder.parent().is_some_and(git::is_known_repository)
}
