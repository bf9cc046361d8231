//! Tells the caller which paths were refused.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{
    AddressFamily, MsgFlags, Shutdown, SockFlag, SockType, UnixAddr, connect, send, shutdown, socket,
};
use nix::sys::stat::Mode;
use parking_lot::Mutex;

use crate::linux::sys;
use crate::{Report, Spec};

/// A path is reported again after this long, since it may then explain another failed call.
const REPEAT_AFTER: Duration = Duration::from_secs(1);
const WAIT_MILLISECONDS: u8 = 200;
const MAX_REMEMBERED: usize = 1024;

/// The way to the caller from inside the sandbox.
pub(in crate::linux) struct Reporter {
    socket: Option<OwnedFd>,
    sent: Mutex<HashMap<String, Instant>>,
}

impl Reporter {
    /// Call it outside the sandbox.
    pub(in crate::linux) fn new(spec: &Spec) -> Self {
        let locate = |path: &Path| open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).ok();
        Self { socket: spec.report.as_deref().and_then(locate), sent: Mutex::default() }
    }

    pub(in crate::linux) fn socket(&self) -> Option<&OwnedFd> {
        self.socket.as_ref()
    }

    pub(super) fn refused(&self, path: &Path, is_write: bool, is_protected: bool) {
        self.report(&Report::PathRefused { path: path.to_string_lossy().into_owned().into(), is_write, is_protected });
    }

    pub(in crate::linux) fn report(&self, report: &Report) {
        let Ok(line) = serde_json::to_string(report).map(|line| line + "\n") else { return };
        let mut sent = self.sent.lock();
        if sent.len() >= MAX_REMEMBERED {
            sent.clear();
        }
        if sent.get(&line).is_none_or(|time| time.elapsed() > REPEAT_AFTER) {
            _ = self.send(&line);
            sent.insert(line, Instant::now());
        }
    }

    /// Waits briefly for the caller to hang up, so that it knows of the refusal before the server's reply.
    fn send(&self, line: &str) -> nix::Result<()> {
        let address = UnixAddr::new(&sys::path_of(self.socket.as_ref().ok_or(nix::Error::ENOENT)?))?;
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let connection = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        connect(connection.as_raw_fd(), &address)?;
        send(connection.as_raw_fd(), line.as_bytes(), MsgFlags::MSG_NOSIGNAL)?;
        shutdown(connection.as_raw_fd(), Shutdown::Write)?;
        poll(&mut [PollFd::new(connection.as_fd(), PollFlags::POLLIN)], WAIT_MILLISECONDS).map(drop)
    }
}
