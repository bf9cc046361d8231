//! Where there is no broker, sets aside a protected file that the server has made, and stops the server.
//!
//! The kernel does not say who made a file. It counts as the user's only if the server did not run at that time.

mod activity;
mod new_files;

use std::fs;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;

use activity::Activity;
pub(super) use activity::INTERVAL_MILLISECONDS;
use new_files::NewFiles;

use super::broker::Reporter;
use super::layout::{Layout, Zone};
use super::processes;
use super::protection::Protection;
use crate::Report;

const SETTLING: Duration = Duration::from_millis(30);

pub(super) struct Watch<'a> {
    files: NewFiles<'a>,
    activity: Activity,
    reporter: &'a Reporter,
    /// What appears after that is the user's.
    has_stopped: bool,
}

impl<'a> Watch<'a> {
    /// Call it before the server starts. `None` if it can change no folder.
    pub(super) fn new(layout: &'a Layout, protection: &'a Protection, reporter: &'a Reporter) -> Option<Self> {
        layout.areas.iter().find(|area| area.zone == Zone::Write)?;
        Some(Self { files: NewFiles::new(layout, protection), activity: Activity::new(), reporter, has_stopped: false })
    }

    /// It can be read when there is something to check.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.files.descriptor()
    }

    /// Call it at least once in [`INTERVAL_MILLISECONDS`], and once more when no process is left.
    pub(super) fn check(&mut self) {
        let mut found = self.files.take();
        if found.is_empty() || self.has_stopped {
            return self.activity.keep_up();
        } else if !self.activity.is_recent() {
            return;
        }
        // A file that goes away while the server stands still was another program's temporary one.
        processes::signal_all(Signal::SIGSTOP);
        std::thread::sleep(SETTLING);
        found.extend(self.files.take());
        if !found.iter().any(|path| path.symlink_metadata().is_ok()) {
            found.iter().for_each(|path| self.files.forget(path));
            return processes::signal_all(Signal::SIGCONT);
        }
        // The second time is for what was started during the first.
        for _ in 0..2 {
            processes::signal_all(Signal::SIGKILL);
        }
        self.has_stopped = true;
        found.extend(self.files.take());
        found.sort();
        // A folder comes first, and takes along what is in it.
        found.iter().filter(|path| path.symlink_metadata().is_ok()).for_each(|path| self.set_aside(path));
    }

    fn set_aside(&self, path: &Path) {
        let mut aside = path.as_os_str().to_owned();
        aside.push(format!(".set-aside-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()));
        let outcome = match fs::rename(path, &aside) {
            Ok(()) => format!("It is now {aside:?}. Rename it back if it is yours"),
            Err(error) => format!("It could not be set aside ({error}). Remove it unless it is yours"),
        };
        let text = format!(
            "the sandbox stopped the server, since the protected file {path:?} appeared while it ran. {outcome}, \
             and then reconnect"
        );
        drop(writeln!(io::stderr(), "rugstop: {text}"));
        self.reporter.report(&Report::Stopped { text });
    }
}
