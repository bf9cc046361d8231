//! A job object holds the server and all that it starts. The system ends them when its handle closes.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};

use win32job::{ExtendedLimitInfo, Job};

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// The job object that holds one server's tree.
pub(crate) struct Reaper(Option<Job>);

impl Reaper {
    pub(crate) fn start(leader: &Child, _tag: &str) -> io::Result<Self> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        // A program that has ended already cannot be assigned, and that is no error of the start.
        Ok(Self(job.assign_process(leader.as_raw_handle() as isize).ok().map(|()| job)))
    }

    pub(crate) fn note_tree(&mut self, _leader: u32) {}

    pub(crate) fn release(&mut self) {
        self.0 = None;
    }

    pub(crate) fn wait(&mut self) {}
}

/// Keeps Ctrl-C from the server. A job needs no tag.
pub(crate) fn mark(command: &mut Command) -> String {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    String::new()
}

/// No second process is needed here.
pub fn run(_args: &[String]) -> Option<()> {
    None
}
