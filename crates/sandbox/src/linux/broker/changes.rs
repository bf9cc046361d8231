//! Making, removing, renaming and linking files for the server.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, SFlag, mkdirat, mknodat};
use nix::unistd::{UnlinkatFlags, linkat, symlinkat, unlinkat};

use super::Broker;
use super::listener::Call;
use super::target::Target;
use crate::linux::layout::Zone;
use crate::linux::protection::{self, Level};
use crate::linux::{git, paths, repositories, sys};

impl Broker {
    /// The target of a call that removes or replaces a name, which `.` and `..` are not.
    fn named_target(&self, call: &Call, position: usize) -> Result<Target> {
        let given = call.path(position + 1)?;
        if paths::names(&given).last().is_some_and(|name| name == "." || name == "..") {
            return Err(Errno::EINVAL);
        }
        let target = self.find(call, call.int(position), &given, false)?;
        if target.must_be_folder && target.is(libc::S_IFLNK) { Err(Errno::ENOTDIR) } else { Ok(target) }
    }

    pub(super) fn make_folder(&self, call: &Call) -> Result<()> {
        let target = self.unless_own(self.target(call, 0, false)?);
        self.prepare_creation(call, &target, libc::S_IFDIR)?;
        let (folder, name) = target.entry()?;
        mkdirat(folder, name, Mode::from_bits_truncate(call.int(2) as u32))
    }

    pub(super) fn make_node(&self, call: &Call) -> Result<()> {
        let kind = match call.int(2) as u32 & libc::S_IFMT {
            0 => libc::S_IFREG,
            kind @ (libc::S_IFREG | libc::S_IFIFO | libc::S_IFSOCK) => kind,
            _ => return Err(Errno::EPERM),
        };
        let target = self.target(call, 0, false)?;
        self.prepare_creation(call, &target, kind)?;
        let (folder, name) = target.entry()?;
        mknodat(folder, name, SFlag::from_bits_truncate(kind), call.file_mode(2), 0)
    }

    pub(super) fn make_symbolic_link(&self, call: &Call) -> Result<()> {
        let text = call.path(0)?;
        let target = self.unless_alias(self.target(call, 1, false)?, &text);
        self.prepare_creation(call, &target, libc::S_IFLNK)?;
        self.check_link(&target, &text)?;
        let (folder, name) = target.entry()?;
        symlinkat(&text, folder, name)
    }

    fn check_link(&self, link: &Target, text: &Path) -> Result<()> {
        let is_kept = is_kept_from_packages(link);
        // Without namespaces, the programs of a virtual environment may be links to a Python in the private home.
        let is_kept_from_private = is_kept || link.zone == Zone::Write && self.features.has_namespaces;
        if is_kept && protection::leads_to_packages(&link.path, text)
            || is_kept_from_private && self.layout.is_private_named_in(text)
        {
            return self.refuse(link, true);
        }
        Ok(())
    }

    /// Checks a symbolic link that gets a new name. Where the user has made one into a package, it may move.
    fn check_moved_link(&self, from: &Target, to: &Target) -> Result<()> {
        if !from.is(libc::S_IFLNK) || is_kept_from_packages(from) {
            return Ok(());
        }
        self.check_link(to, &from.actual.read_link().map_err(sys::errno)?)
    }

    pub(super) fn make_hard_link(&self, call: &Call) -> Result<()> {
        let from = self.target(call, 0, call.int(4) & libc::AT_SYMLINK_FOLLOW != 0)?;
        let (kind, to) = (from.kind()?, self.target(call, 2, false)?);
        self.prepare_creation(call, &to, kind)?;
        // The new name would be writable. With this error, package managers make a copy instead.
        if !self.may_change(&from, kind) || takes_socket(&from, &to) {
            return Err(Errno::EXDEV);
        }
        self.check_moved_link(&from, &to)?;
        // A name in the home or in another grant would keep a file within reach after its grant has been taken away.
        let is_saved = self.layout.is_temporary(&from.path) && to.zone == Zone::Write && !from.has_other_names();
        if !is_saved && !self.layout.are_together(&from.path, &to.path) {
            return Err(Errno::EXDEV);
        }
        self.between(&from, &to, |old, new| linkat(old.0, old.1, new.0, new.1, AtFlags::empty()))
    }

    pub(super) fn remove(&self, call: &Call) -> Result<()> {
        let mut target = self.unless_own(self.named_target(call, 0)?);
        if target.is_env_file
            && let Ok(text) = target.actual.read_link()
        {
            target = self.unless_alias(target, &text);
        }
        self.check_change(&target, target.kind()?)?;
        // A worktree that the server cannot see looks deleted to its git, which would then prune it.
        let is_unseen = |mark: PathBuf| self.layout.zone(&mark) != Zone::Write;
        let is_lock = target.path.extension().is_some_and(|end| end == "lock");
        if target.zone == Zone::Write && !is_lock && repositories::worktree_of(&target.path).is_some_and(is_unseen) {
            return self.refuse(&target, true);
        }
        let is_folder = call.int(2) & libc::AT_REMOVEDIR != 0;
        let (folder, name) = target.entry()?;
        unlinkat(folder, name, if is_folder { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir })
    }

    pub(super) fn rename(&self, call: &Call) -> Result<()> {
        let (from, to, flags) = (self.named_target(call, 0)?, self.named_target(call, 2)?, call.int(4) as u32);
        if flags & !(libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) != 0 {
            return Err(Errno::EINVAL);
        }
        if to.must_be_folder && from.kind()? != libc::S_IFDIR {
            return Err(Errno::ENOTDIR);
        }
        if flags == 0 && from.is(libc::S_IFREG) && self.is_git_settings(&to) {
            return self.replace_git_settings(&from, &to);
        }
        // A descriptor from under a plain name must not come to read an env file, so a copy is moved in its place.
        let is_plain_move = flags & libc::RENAME_EXCHANGE == 0 && from.is(libc::S_IFREG);
        let is_copied = is_plain_move && (from.is_env_file || to.is_env_file);
        let (from, to) = if is_copied { (self.unless_own(from), self.unless_own(to)) } else { (from, to) };
        // A folder of such a name is no env file.
        let to = if from.is(libc::S_IFDIR) && to.status.is_err() { self.unless_own(to) } else { to };
        self.check_move(&from, &to)?;
        if flags & libc::RENAME_EXCHANGE != 0 {
            self.check_move(&to, &from)?;
        } else if let Ok(replaced) = to.kind() {
            self.check_change(&to, replaced)?;
        }
        if is_copied && from.path != to.path {
            return self.move_as_copy(&from, &to, &self.text_of(&from)?, flags);
        }
        self.between(&from, &to, |old, new| sys::rename(old, new, flags))
    }

    /// Checks the old and the new name, and those of everything inside a folder.
    fn check_move(&self, from: &Target, to: &Target) -> Result<()> {
        if from.zone == Zone::Private && self.layout.holds_area(&from.path) {
            return Err(Errno::EBUSY);
        }
        let mut folders = Vec::new();
        let check = |from: &Target, to: &Target, folders: &mut Vec<(PathBuf, PathBuf)>| {
            let kind = from.kind()?;
            self.check_change(from, kind)?;
            self.check_change(to, kind)?;
            self.check_moved_link(from, to)?;
            if kind == libc::S_IFDIR && (from.zone, to.zone) != (Zone::Private, Zone::Private) {
                let has = |mark: &str| paths::locate(&from.actual.join(mark)).is_ok();
                if to.zone == Zone::Write && git::is_unknown_repository(&to.path, has) {
                    return self.refuse(to, true);
                }
                folders.push((from.path.clone(), to.path.clone()));
            }
            let parts_names = from.has_other_names() && !self.layout.are_together(&from.path, &to.path);
            if parts_names || takes_socket(from, to) { Err(Errno::EXDEV) } else { Ok(()) }
        };
        check(from, to, &mut folders)?;
        while let Some((from, to)) = folders.pop() {
            for entry in fs::read_dir(self.layout.actual(&from)).map_err(sys::errno)? {
                let name = entry.map_err(sys::errno)?.file_name();
                let (from, to) = (self.at(from.join(&name)), self.at(to.join(&name)));
                if !self.moves_hidden(&from, &to) {
                    check(&from, &to, &mut folders)?;
                }
            }
        }
        Ok(())
    }

    /// Whether a file such as `.env` may go along with its folder, since its name hides it there too.
    fn moves_hidden(&self, from: &Target, to: &Target) -> bool {
        let is_key = to.level == Some(Level::Hidden) && self.protection.has_hidden_name(&from.path);
        let is_env_file = to.level != Some(Level::ReadOnly)
            && self.protection.env_level(&to.path, to.zone, from.status.as_ref().ok()) == Some(Level::Hidden)
            && !protection::is_in_packages(&from.path);
        // A file that is to seem absent is covered by a device.
        (from.is(libc::S_IFREG) || from.is(libc::S_IFCHR))
            && !from.has_other_names()
            && (from.zone, to.zone) == (Zone::Write, Zone::Write)
            && from.level != Some(Level::ReadOnly)
            && (is_key || is_env_file)
    }

    /// Whether only git's own rule protects the target, as a repository's settings.
    pub(super) fn is_git_settings(&self, target: &Target) -> bool {
        let text = target.path.to_string_lossy();
        git::is_settings(&text.split('/').collect::<Vec<_>>())
            && target.level.is_some()
            && !self.protection.paths.iter().any(|(protected, _)| *protected == target.path)
            && !target.is(libc::S_IFLNK)
            && self.may_change(&self.at(target.path.with_extension("lock")), libc::S_IFREG)
    }

    /// Git changes its settings by renaming a new file over them, as for `git init` or a branch's upstream.
    fn replace_git_settings(&self, from: &Target, to: &Target) -> Result<()> {
        self.check_change(from, libc::S_IFREG)?;
        let old = if to.status == Err(Errno::ENOENT) { Vec::new() } else { paths::read(&to.actual)? };
        let new = self.text_of(from)?;
        if !git::is_harmless_change(&old, &new) {
            return self.refuse(to, true);
        }
        self.move_as_copy(from, to, &new, 0)
    }

    /// Moves a file that the server may still have open.
    fn move_as_copy(&self, from: &Target, to: &Target, text: &[u8], rename_flags: u32) -> Result<()> {
        self.put(to, text, Mode::from_bits_truncate(from.status?.st_mode), OFlag::empty(), rename_flags)?;
        let (folder, name) = from.entry()?;
        unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)
    }

    /// Puts a new file at the target, and gives it open for writing. Nobody else can have it open by then, since it
    /// is made under another name.
    pub(super) fn put(&self, at: &Target, text: &[u8], mode: Mode, flags: OFlag, rename_flags: u32) -> Result<OwnedFd> {
        let (folder, name) = at.entry()?;
        let draft = PathBuf::from(format!(".rugstop-{}.tmp", UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()));
        let flags = flags & OFlag::O_APPEND | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = File::from(openat(&folder, &draft, flags, mode - Mode::S_ISUID - Mode::S_ISGID)?);
        let (written, file) = (file.write_all_at(text, 0).map_err(sys::errno), OwnedFd::from(file));
        self.note_written(at, &file);
        let renamed = written.and_then(|()| sys::rename((&folder, draft.as_os_str()), (&folder, name), rename_flags));
        renamed.map(|()| file).inspect_err(|_| _ = unlinkat(&folder, &draft, UnlinkatFlags::NoRemoveDir))
    }
}

/// Whether a link here must not lead into a package's folder.
fn is_kept_from_packages(link: &Target) -> bool {
    link.zone == Zone::Write && !protection::may_link_to_packages(&link.path)
}

/// Whether a socket, which may be the user's, would get into a folder whose sockets all count as the server's own.
fn takes_socket(from: &Target, to: &Target) -> bool {
    from.is(libc::S_IFSOCK) && from.zone != to.zone
}
