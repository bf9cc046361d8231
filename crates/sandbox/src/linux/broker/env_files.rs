//! Lets the server make env files, as a checkout does, and use them for as long as they hold only what it wrote or what
//! git has.
//!
//! The user may add a secret to such a file later. So the server never gets a descriptor that can read it, only a copy
//! of its text, and the file is hidden like any other once somebody else has opened it and the text has changed.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Seek;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::stat::{FileStat, Mode, fstat};

use super::Broker;
use super::listener::Call;
use super::open::in_memory;
use super::target::Target;
use crate::is_env_file;
use crate::linux::layout::Zone;
use crate::linux::protection::Level;
use crate::linux::tracked::{Indexes, Tracked};
use crate::linux::{paths, sys};

const MAX_FILES: usize = 128;
/// Honest work adds one for each edited file, and one more whenever git gets another version of that.
const MAX_WRONG_HASHES: usize = 100;

/// The env files that the server has written, the newest first.
#[derive(Default)]
pub(super) struct Written {
    files: VecDeque<OwnFile>,
    inotify: Option<Inotify>,
    /// The newest has not been read yet.
    is_fresh: bool,
}

struct OwnFile {
    /// The broker reads through this, since opening the file would end the watch.
    file: File,
    watch: WatchDescriptor,
    /// What it held when nobody else had opened it yet.
    text: Option<Vec<u8>>,
}

impl OwnFile {
    fn text(&mut self, inotify: &Inotify) -> Option<Vec<u8>> {
        let text = self.file.rewind().ok().and_then(|()| paths::read_from(&self.file).ok())?;
        if watch_until_opened(inotify, &self.file) == Ok(self.watch) {
            self.text = Some(text.clone());
        }
        (self.text.as_ref() == Some(&text)).then_some(text)
    }
}

/// Gives the same watch for a file each time, until somebody opens that file.
fn watch_until_opened(inotify: &Inotify, file: &File) -> Result<WatchDescriptor> {
    let events = AddWatchFlags::from_bits_retain(libc::IN_OPEN | libc::IN_ONESHOT | libc::IN_MASK_ADD);
    inotify.add_watch(&sys::path_of(file), events)
}

impl Written {
    fn add(&mut self, file: &OwnedFd) -> Option<()> {
        let file = File::open(sys::path_of(file)).ok()?;
        self.inotify = self.inotify.take().or_else(|| Inotify::init(InitFlags::IN_CLOEXEC).ok());
        let watch = watch_until_opened(self.inotify.as_ref()?, &file).ok()?;
        self.files.push_front(OwnFile { file, watch, text: None });
        self.files.truncate(MAX_FILES);
        self.is_fresh = true;
        Some(())
    }

    fn text_of(&mut self, status: &FileStat) -> Option<Vec<u8>> {
        let is_same = |own: FileStat| (own.st_dev, own.st_ino) == (status.st_dev, status.st_ino);
        self.files.iter_mut().find(|own| fstat(&own.file).is_ok_and(is_same))?.text(self.inotify.as_ref()?)
    }

    /// By its next call, the server has mostly written the file. Others can then read it without harm to the server.
    pub(super) fn read_newest(&mut self) {
        if let (true, Some(newest), Some(inotify)) = (self.is_fresh, self.files.front_mut(), &self.inotify) {
            newest.text(inotify);
            self.is_fresh = false;
        }
    }
}

impl Broker {
    /// Call it for a file whose whole text the server may know.
    pub(super) fn note_written(&self, target: &Target, file: &OwnedFd) {
        if target.zone == Zone::Write && target.is_env_file {
            self.written.lock().add(file);
        }
    }

    /// Lifts the protection of an env file whose text the server may know, or that is yet to be made. The caller must then give
    /// the file no other name, and hand out no descriptor that reads it.
    pub(super) fn unless_own(&self, target: Target) -> Target {
        let is_own = target.is_env_file && (target.status == Err(Errno::ENOENT) || self.text_of(&target).is_ok());
        if is_own { Target { level: None, ..target } } else { target }
    }

    /// Lifts the protection of a symbolic link from one env file to another, as a monorepo has them. What the user saves
    /// through such a link lands under a name that hides it, however the folders are moved.
    pub(super) fn unless_alias(&self, link: Target, text: &Path) -> Target {
        let is_one_name = text.is_relative() && paths::names(text).skip_while(|name| *name == "..").count() == 1;
        let is_hidden = |path| !self.may_read(&self.at(path));
        let is_alias = link.is_env_file
            && is_one_name
            && is_env_file(text)
            && paths::resolve(&link.path.with_file_name(text), |_, _| Ok(None)).is_ok_and(is_hidden);
        if is_alias { Target { level: None, ..link } } else { link }
    }

    /// Opens a target that [`Self::unless_own`] has let through.
    pub(super) fn open_own(&self, call: &Call, target: &Target, flags: OFlag) -> Result<OwnedFd> {
        let is_new = flags.contains(OFlag::O_CREAT) && (flags.contains(OFlag::O_EXCL) || target.status.is_err());
        if !is_new && !flags.intersects(OFlag::O_ACCMODE | OFlag::O_TRUNC) {
            return in_memory(&self.text_of(target)?).map_err(sys::errno);
        } else if flags & OFlag::O_ACCMODE != OFlag::O_WRONLY && !is_new && !flags.contains(OFlag::O_TRUNC) {
            // Many programs ask to read an empty file too, and only write it. Those get their descriptor below.
            return self.refuse(target, true);
        } else if is_new {
            self.prepare_creation(call, target, libc::S_IFREG)?;
            return self.put(target, b"", call.file_mode(3), flags, libc::RENAME_NOREPLACE);
        }
        self.check_change(target, target.kind()?)?;
        let text = if flags.contains(OFlag::O_TRUNC) { Vec::new() } else { self.text_of(target)? };
        self.put(target, &text, Mode::from_bits_truncate(target.status?.st_mode), flags, 0)
    }

    /// The text of a file that the server may read, or of an env file that holds only what it wrote or what git has.
    pub(super) fn text_of(&self, target: &Target) -> Result<Vec<u8>> {
        if !target.is_env_file {
            return paths::read(&target.actual);
        }
        let written = self.written.lock().text_of(&target.status?);
        written.or_else(|| self.tracked_text(target)).ok_or(Errno::EACCES)
    }

    /// For a file that is hidden only by an env file's name, which may be that of a link to it.
    pub(super) fn tracked_text(&self, target: &Target) -> Option<Vec<u8>> {
        let by_inode = self.protection.level_of_file(&target.path, &target.status.ok()?);
        (self.protection.level(&target.path, target.zone).max(by_inode) < Some(Level::Hidden)).then_some(())?;
        (target.zone >= Zone::Read && target.is(libc::S_IFREG)).then_some(())?;
        // The server can write the index, and so find out whether a text that it has guessed is the file's.
        let mut wrong_hashes = self.wrong_hashes.lock();
        (wrong_hashes.len() < MAX_WRONG_HASHES).then_some(())?;
        match Indexes::default().look_up(&target.path, &self.layout) {
            Tracked::Unchanged { text } => return Some(text),
            Tracked::Edited { hash } => drop(wrong_hashes.insert(hash)),
            Tracked::No => {}
        }
        None
    }
}
