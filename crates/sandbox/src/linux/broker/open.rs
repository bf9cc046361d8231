//! Opening a file for the server.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::{Mode, fstat, major, minor};

use super::Broker;
use super::listener::{Answer, Call};
use super::target::{Target, process_of};
use crate::linux::layout::Zone;
use crate::linux::protection::Level;
use crate::linux::{paths, processes, protection, sys};

/// The major number of the devices in `/dev/pts`.
const TERMINALS: u64 = 136;

impl Broker {
    pub(super) fn open(self: &Arc<Self>, call: &Call) -> Result<Answer> {
        let (given, mut flags) = (call.path(1)?, OFlag::from_bits_truncate(call.int(2)) | OFlag::O_NOCTTY);
        let closes_on_exec = flags.contains(OFlag::O_CLOEXEC);
        let opened = move |file| Answer::Open { file, closes_on_exec };
        let is_write = flags.intersects(OFlag::O_ACCMODE | OFlag::O_TRUNC);
        if flags.contains(OFlag::O_TMPFILE) {
            // It could be given any name later. Not every file system has it, so programs do without.
            return Err(Errno::EOPNOTSUPP);
        }
        let is_id_map = matches!(given.to_str(), Some("/proc/self/uid_map" | "/proc/self/gid_map"));
        if is_id_map && flags - OFlag::O_CLOEXEC == OFlag::O_WRONLY | OFlag::O_NOCTTY && self.features.opens_id_maps() {
            return Ok(Answer::Continue);
        }
        if let Some(file) = self.stand_in(call, &given, flags) {
            return file.map(opened);
        } else if let Some(file) = self.open_at_once(&given, flags) {
            return Ok(opened(file));
        }

        let is_exclusive = flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
        let follows =
            !is_exclusive && !flags.contains(OFlag::O_NOFOLLOW) || given.as_os_str().as_bytes().ends_with(b"/");
        let target = self.unless_own(self.find(call, call.int(0), &given, follows)?);
        if target.is_env_file && target.level.is_none() {
            return self.open_own(call, &target, flags).map(opened);
        } else if is_exclusive || flags.contains(OFlag::O_CREAT) && target.status.is_err() {
            self.prepare_creation(call, &target, libc::S_IFREG)?;
            let made = paths::open(&target.actual, flags, call.file_mode(3));
            return made.inspect_err(|_| self.note_missing(&target, true)).map(opened);
        }
        if let Err(error) = target.status {
            self.note_missing(&target, is_write);
            return Err(error);
        }
        if target.is(libc::S_IFLNK) {
            return if follows && target.zone == Zone::Proc {
                reopen(&target, flags).map(opened)
            } else {
                Err(Errno::ELOOP)
            };
        }
        // It cannot be changed, as `.envrc`, or was reached through a link.
        let is_shown = !is_write && target.level == Some(Level::Hidden) && !target.is_env_file;
        if let Some(text) = is_shown.then(|| self.tracked_text(&target)).flatten() {
            return in_memory(&text).map_err(sys::errno).map(opened);
        }
        if let Err(error) = self.check_open(&target, is_write) {
            // No mount keeps the server from finding this file.
            let is_empty = !is_write && !self.features.has_namespaces && self.protection.absent.contains(&target.path);
            return if is_empty { in_memory(b"").map_err(sys::errno).map(opened) } else { Err(error) };
        }
        if target.is(libc::S_IFDIR) && flags.contains(OFlag::O_CREAT) {
            return Err(Errno::EISDIR);
        }
        flags.remove(OFlag::O_CREAT);
        if target.is(libc::S_IFREG) || target.is(libc::S_IFDIR) || target.zone == Zone::Device {
            return self.layout.open(&target.path, flags).map(opened);
        }
        // A named pipe waits for its other end.
        let found = paths::locate(&target.actual)?;
        self.later(call, move |_| open_again(&found, flags).map(opened))
    }

    /// Most opens read a library, a package's file or a folder. Nothing there reacts to being opened, as a named pipe
    /// would, so the kernel is spared a second search: the file is opened first, and judged before it is handed over.
    fn open_at_once(&self, given: &Path, flags: OFlag) -> Option<OwnedFd> {
        let reading = OFlag::O_CLOEXEC | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_DIRECTORY | OFlag::O_LARGEFILE;
        (reading.contains(flags) && paths::is_tidy(given)).then_some(())?;
        let is_inert = match self.layout.zone(given) {
            Zone::System => true,
            Zone::Read | Zone::Write => flags.contains(OFlag::O_DIRECTORY) || protection::is_in_packages(given),
            _ => false,
        };
        let file = is_inert.then(|| self.layout.open(given, flags | OFlag::O_NONBLOCK).ok())??;
        let target = self.judge(given.to_owned(), fstat(&file));
        ((target.is(libc::S_IFREG) || target.is(libc::S_IFDIR)) && self.may_read(&target)).then_some(file)
    }

    fn check_open(&self, target: &Target, is_write: bool) -> Result<()> {
        if !is_write {
            if target.zone == Zone::Outside && target.path == self.layout.working_folder {
                self.note_missing(target, false);
            }
            return if self.may_read(target) { Ok(()) } else { self.refuse(target, false) };
        }
        let is_own_process = process_of(&target.path).is_some() && !target.path.iter().any(|name| name == "net");
        if target.zone == Zone::Device || is_own_process { Ok(()) } else { self.check_change(target, libc::S_IFREG) }
    }

    /// The files that would be something else if the broker opened them by their path.
    fn stand_in(&self, call: &Call, given: &Path, flags: OFlag) -> Option<Result<OwnedFd>> {
        let access = flags & OFlag::O_ACCMODE;
        match given.to_str()? {
            "/dev/tty" => Some(open_terminal(call, flags)),
            // It may be a log file or a terminal, which the server has no grant for.
            "/dev/stderr" if access == OFlag::O_WRONLY => self.descriptor(call, 2).ok().flatten().map(Ok),
            path if access == OFlag::O_RDONLY => {
                let (_, text) = self.layout.substitutes.iter().find(|(own, _)| *own == path)?;
                Some(in_memory(text.as_bytes()).map_err(sys::errno))
            }
            _ => None,
        }
    }

    pub(super) fn truncate(&self, call: &Call) -> Result<()> {
        let target = self.target(call, 0, true)?;
        target.status?;
        self.check_change(&target, libc::S_IFREG)?;
        let file = paths::open(&target.actual, OFlag::O_WRONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY, Mode::empty())?;
        nix::unistd::ftruncate(file, call.args[2] as i64)
    }
}

fn open_again(found: &OwnedFd, flags: OFlag) -> Result<OwnedFd> {
    fcntl::open(&sys::path_of(found), (flags - OFlag::O_NOFOLLOW - OFlag::O_CREAT) | OFlag::O_CLOEXEC, Mode::empty())
}

/// Opens a link in `/proc` to something without a path: a pipe, a file in memory or a deleted file.
fn reopen(link: &Target, flags: OFlag) -> Result<OwnedFd> {
    // The server can change what its descriptor has open, so that is held first and judged afterwards.
    let found = fcntl::open(&link.path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
    let (status, name) = (fstat(&found)?, sys::path_of(&found).read_link().map_err(sys::errno)?);
    let name = name.as_os_str().as_bytes();
    // A deleted file may be a key that was replaced after the server took a descriptor that only names it, or an env
    // file that the server could only write.
    let unfit = libc::O_PATH | if flags & OFlag::O_ACCMODE == OFlag::O_WRONLY { 0 } else { libc::O_WRONLY };
    let was_readable = || {
        let flags =
            link.path.parent().zip(link.path.file_name()).map(|(folder, fd)| folder.with_file_name("fdinfo").join(fd));
        let text = flags.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        sys::field(&text, "ino", 10) == Some(status.st_ino)
            && sys::field(&text, "flags", 8).is_some_and(|flags| flags & unfit as u64 == 0)
    };
    let is_deleted = paths::is_kind(&status, libc::S_IFREG) && status.st_nlink == 0;
    if name.starts_with(b"pipe:") || is_deleted && (name.starts_with(b"/memfd:") || was_readable()) {
        return open_again(&found, flags);
    }
    Err(Errno::EACCES)
}

/// The caller's controlling terminal, which can only be one that the server made.
fn open_terminal(call: &Call, flags: OFlag) -> Result<OwnedFd> {
    let device = processes::number(call.thread, processes::TERMINAL).unwrap_or(0) as libc::dev_t;
    if major(device) != TERMINALS {
        return Err(Errno::ENXIO);
    }
    paths::open(Path::new(&format!("/dev/pts/{}", minor(device))), flags - OFlag::O_CREAT, Mode::empty())
}

pub(super) fn in_memory(text: &[u8]) -> std::io::Result<OwnedFd> {
    let mut file = File::from(memfd_create("rugstop", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(text)?;
    file.rewind()?;
    Ok(file.into())
}
