//! Hidden files that seem to be empty, or to hold another text.

use nix::Result;
use nix::sys::stat::fstat;

use super::Broker;
use super::listener::{Answer, Call};
use super::open::in_memory;
use super::target::Target;
use crate::linux::sys;

impl Broker {
    /// What a hidden file is to be read as, if reading it must not fail.
    pub(super) fn seeming_text(&self, target: &Target) -> Option<&str> {
        let has_mounts = self.features.has_namespaces;
        if !has_mounts && self.protection.absent.contains(&target.path) {
            return Some("");
        }
        // Git trusts the size that it has seen. That is the real file's once an editor has replaced the mount.
        let (_, text) = self.protection.replaced.iter().find(|(path, _)| *path == target.path)?;
        target.status.is_ok_and(|status| !has_mounts || status.st_size as usize == text.len()).then_some(text.as_str())
    }

    /// Answers a call for the status of a replaced file with that of its text. `None` for any other file.
    pub(super) fn give_seeming_status(&self, call: &Call) -> Option<Result<Answer>> {
        let given = call.path(1).ok().filter(|_| self.protection.replaces_status(self.features))?;
        self.protection.replaced.iter().find(|(path, _)| path.file_name() == given.file_name())?;
        let target = self.find(call, call.int(0), &given, call.int(3) & libc::AT_SYMLINK_NOFOLLOW == 0).ok()?;
        let (text, real) = (self.seeming_text(&target)?, target.status.ok()?);
        // Git notes this status in its index, so it must not be one that the user's own git finds at the real file.
        let give = || {
            let mut status = fstat(in_memory(text.as_bytes()).map_err(sys::errno)?)?;
            (status.st_mode, status.st_nlink) = (real.st_mode, real.st_nlink);
            self.listener.check_waiting(call)?;
            call.write(call.args[2], sys::bytes_of(&status))
        };
        Some(give().map(|()| Answer::Done))
    }
}
