//! Finds the file that a call names, as the caller sees it, and decides what may be done to it.

use std::ffi::OsStr;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, Mode, fstat};

use super::Broker;
use super::listener::Call;
use crate::linux::layout::{BACKING, Zone, backing};
use crate::linux::paths::{self, is_kind, is_within};
use crate::linux::protection::Level;
use crate::linux::{git, processes};

/// What a path in a call leads to.
pub(super) struct Target {
    /// Resolved, and as the server knows it.
    pub(super) path: PathBuf,
    /// Where the broker finds it.
    pub(super) actual: PathBuf,
    pub(super) zone: Zone,
    pub(super) status: Result<FileStat>,
    /// The strictest protection of the names that the caller reached it by.
    pub(super) level: Option<Level>,
    /// It is hidden only for being an env file.
    pub(super) is_env_file: bool,
    /// The path ended in a slash.
    pub(super) must_be_folder: bool,
}

impl Target {
    pub(super) fn is(&self, kind: libc::mode_t) -> bool {
        self.status.is_ok_and(|status| is_kind(&status, kind))
    }

    pub(super) fn kind(&self) -> Result<libc::mode_t> {
        self.status.map(|status| status.st_mode & libc::S_IFMT)
    }

    pub(super) fn has_other_names(&self) -> bool {
        !self.is(libc::S_IFDIR) && self.status.is_ok_and(|status| status.st_nlink > 1)
    }

    /// Its folder, and its name there.
    pub(super) fn entry(&self) -> Result<(OwnedFd, &OsStr)> {
        let (folder, name) = self.actual.parent().zip(self.actual.file_name()).ok_or(Errno::EBUSY)?;
        Ok((paths::open(folder, OFlag::O_PATH | OFlag::O_DIRECTORY, Mode::empty())?, name))
    }
}

/// The process whose folder in `/proc` holds this path.
pub(super) fn process_of(path: &Path) -> Option<i32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

/// Whether a file here would point git to other settings: a `.git` file names a folder to use, and a few names side by
/// side make any folder a repository.
fn redirects_git(target: &Target, kind: libc::mode_t) -> bool {
    let Some((folder, name)) = target.path.parent().zip(target.path.file_name()) else { return false };
    if git::MARKS.iter().any(|mark| name.eq_ignore_ascii_case(mark)) {
        let has =
            |mark: &str| name.eq_ignore_ascii_case(mark) || paths::locate(&target.actual.with_file_name(mark)).is_ok();
        return git::is_unknown_repository(folder, has);
    }
    kind != libc::S_IFDIR && name.eq_ignore_ascii_case(".git")
}

impl Broker {
    /// The target of the arguments at `position`, which are a folder's descriptor and a path.
    pub(super) fn target(&self, call: &Call, position: usize, follows: bool) -> Result<Target> {
        self.find(call, call.int(position), &call.path(position + 1)?, follows)
    }

    /// `follows` says whether a link at the end of the path is followed.
    pub(super) fn find(&self, call: &Call, folder: RawFd, given: &Path, follows: bool) -> Result<Target> {
        let text = given.as_os_str().as_bytes();
        let whole = match text.first() {
            None => return Err(Errno::ENOENT),
            Some(b'/') => given.to_owned(),
            Some(_) => {
                let start = call.link_to(folder).read_link().map_err(|_| Errno::EBADF)?;
                if start.is_absolute() { start.join(given) } else { return Err(Errno::ENOTDIR) }
            }
        };
        let ends_in_dot = text.ends_with(b"/.") || text == b".";
        let mut target = self.resolve(call, &whole, follows || ends_in_dot)?;
        target.must_be_folder = ends_in_dot || text.ends_with(b"/");
        if target.must_be_folder && target.status.is_ok() && !target.is(libc::S_IFDIR) && !target.is(libc::S_IFLNK) {
            return Err(Errno::ENOTDIR);
        }
        Ok(target)
    }

    fn resolve(&self, call: &Call, whole: &Path, follows: bool) -> Result<Target> {
        // Most paths have no link in them, which the kernel can confirm in one call.
        if paths::names(whole).all(|name| name != "..") {
            let plain = paths::tidy(whole);
            if !is_within(&plain, Path::new("/proc")) && !is_within(&plain, Path::new(BACKING)) {
                let target = self.at(plain);
                if target.status != Err(Errno::ELOOP) && !(follows && target.is(libc::S_IFLNK)) {
                    return Ok(target);
                }
            }
        }
        let mut level = None;
        let path = paths::resolve(whole, |path, rest| {
            let is_last = rest.as_os_str().is_empty();
            let leads_to = self.read_link(call, path, is_last)?.filter(|_| follows || !is_last);
            if leads_to.is_some() && paths::names(rest).all(|name| name != "..") {
                let alias: PathBuf = path.iter().chain(rest).collect();
                level = level.max(self.level_by_name(&alias, self.layout.zone(&alias)));
            }
            Ok(leads_to)
        })?;
        let target = self.at(path);
        Ok(Target { level: target.level.max(level), is_env_file: target.is_env_file && level.is_none(), ..target })
    }

    fn level_by_name(&self, path: &Path, zone: Zone) -> Option<Level> {
        self.protection.level(path, zone).max(self.protection.env_level(path, zone, None))
    }

    /// The target at a resolved path.
    pub(super) fn at(&self, path: PathBuf) -> Target {
        let status = self.layout.open(&path, OFlag::O_PATH | OFlag::O_NOFOLLOW).and_then(fstat);
        self.judge(path, status)
    }

    /// The same, where its status is known.
    pub(super) fn judge(&self, path: PathBuf, status: Result<FileStat>) -> Target {
        let (actual, mut zone) = (self.layout.actual(&path), self.layout.zone(&path));
        // Another sandbox with the same private home has renamed a folder there, and a grant has moved with it.
        if status == Err(Errno::EXDEV) {
            zone = Zone::Outside;
        }
        let by_inode = status.ok().and_then(|status| self.protection.level_of_file(&path, &status));
        let level = self.protection.level(&path, zone).max(by_inode);
        let as_env_file = self.protection.env_level(&path, zone, status.as_ref().ok());
        let is_env_file = level.is_none() && as_env_file == Some(Level::Hidden);
        Target { path, actual, zone, status, level: level.max(as_env_file), is_env_file, must_be_folder: false }
    }

    fn read_link(&self, call: &Call, path: &Path, is_last: bool) -> Result<Option<PathBuf>> {
        match path.to_str() {
            Some(BACKING) => return Ok(Some("/".into())),
            Some("/proc/self") => return Ok(Some(call.process()?.to_string().into())),
            Some("/proc/thread-self") => return Ok(Some(format!("{}/task/{}", call.process()?, call.thread).into())),
            _ => {}
        }
        let Some(process) = process_of(path) else {
            let target = self.layout.actual(path).read_link().ok();
            // It was left in the private home for a grant that has since been taken away.
            let is_stale = |target: &PathBuf| *target == backing(path) && self.layout.zone(path) == Zone::Private;
            if target.as_ref().is_some_and(is_stale) && std::fs::remove_file(path).is_ok() {
                return Ok(None);
            }
            return Ok(target);
        };
        // The kernel would show the broker its own memory and descriptors.
        if path.parent() == Some(Path::new("/proc")) && process != call.thread && !processes::is_member(process) {
            return Err(Errno::ENOENT);
        }
        // A pipe or a deleted file has no path to go on with, so the link itself is the target.
        let has_path =
            |target: &PathBuf| target.is_absolute() && !target.as_os_str().as_bytes().ends_with(b" (deleted)");
        Ok(path.read_link().ok().filter(|target| has_path(target) || !is_last))
    }

    /// Reports a path, unless the call would have failed without the sandbox too.
    fn report(&self, target: &Target, is_write: bool) {
        let path = &target.path;
        let needed = if is_write { path.parent().unwrap_or(path) } else { path };
        // Python tries to cache what it compiles, and does without.
        if !self.machine.has(needed) || path.iter().any(|name| name == "__pycache__") {
            return;
        }
        let level = target.level.max(self.level_by_name(path, Zone::Write));
        let is_protected = level == Some(Level::Hidden) || is_write && (level.is_some() || target.zone == Zone::Write);
        self.reporter.refused(path, is_write, is_protected);
    }

    pub(super) fn refuse<T>(&self, target: &Target, is_write: bool) -> Result<T> {
        if target.zone != Zone::Proc {
            self.report(target, is_write);
        }
        Err(if is_write { Errno::EACCES } else { target.status.err().unwrap_or(Errno::EACCES) })
    }

    /// Reports a file that the server does not find because the sandbox has a folder of its own there.
    pub(super) fn note_missing(&self, target: &Target, is_write: bool) {
        if matches!(target.zone, Zone::Outside | Zone::Private) && self.features.has_namespaces {
            self.report(target, is_write);
        }
    }

    pub(super) fn note_look(&self, call: &Call) {
        if let Ok(target) = self.target(call, 0, true)
            && (target.status.is_err() || target.zone == Zone::Outside && !target.is(libc::S_IFDIR))
            && matches!(target.zone, Zone::Outside | Zone::Private)
            && (self.features.has_namespaces || target.zone == Zone::Outside)
        {
            self.report(&target, false);
        }
    }

    pub(super) fn may_read(&self, target: &Target) -> bool {
        // Root needs no capability to read what it owns, and only what anyone may read is the system's.
        let is_public = !target.status.is_ok_and(|status| status.st_mode & libc::S_IROTH == 0);
        let is_allowed = match target.zone {
            // In its own root, such a folder holds only the way to a grant.
            Zone::Outside => self.features.has_namespaces && target.is(libc::S_IFDIR),
            Zone::Proc => is_public || process_of(&target.path).is_some(),
            Zone::System => is_public,
            Zone::Device | Zone::Private | Zone::Read | Zone::Write => true,
        };
        is_allowed && target.level != Some(Level::Hidden)
    }

    /// Whether the target may be written, made or removed, as a file of this `S_IF` kind.
    pub(super) fn may_change(&self, target: &Target, kind: libc::mode_t) -> bool {
        let is_link = kind == libc::S_IFLNK;
        let redirects = || {
            is_link && self.protection.is_on_route(&target.path)
                || redirects_git(target, kind)
                || self.protection.is_named_by_repository(&target.path, is_link, &self.layout)
        };
        target.level.is_none() && (target.zone == Zone::Private || target.zone == Zone::Write && !redirects())
    }

    pub(super) fn check_change(&self, target: &Target, kind: libc::mode_t) -> Result<()> {
        if self.may_change(target, kind) { Ok(()) } else { self.refuse(target, true) }
    }

    /// Checks that a new file of this kind may be made at the target, and gets ready to make it.
    pub(super) fn prepare_creation(&self, call: &Call, target: &Target, kind: libc::mode_t) -> Result<()> {
        match target.status {
            Ok(_) => return Err(Errno::EEXIST),
            Err(Errno::ENOENT) if target.must_be_folder && kind != libc::S_IFDIR => return Err(Errno::ENOENT),
            Err(Errno::ENOENT) => {}
            Err(error) => return Err(error),
        }
        let leads_to_grant = || self.layout.files.iter().any(|file| is_within(&file.path, &target.path));
        if !(kind == libc::S_IFDIR && target.level.is_none() && leads_to_grant()) {
            self.check_change(target, kind)?;
        }
        call.adopt_umask()?;
        // The server saw the folders above such a grant in its own root, so it had no reason to make them.
        if let Some(file) = self.layout.single_file(&target.path).filter(|file| file.is_linked) {
            drop(self.layout.actual(&file.path).parent().map(std::fs::create_dir_all));
        }
        Ok(())
    }
}
