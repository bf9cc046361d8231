//! Signals and the client's process.

use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::Sender;
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, getppid};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::RelayEvent;
use crate::process::ServerProcess;

/// Watches the client's process and pipes.
pub(super) struct Client {
    parent: Option<Pid>,
}

impl Client {
    pub(super) fn watch(sender: &Sender<RelayEvent>) -> io::Result<Self> {
        let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD])?;
        let sender = sender.clone();
        let forward = move || signals.forever().all(|signal| sender.send(RelayEvent::Signal(signal)).is_ok());
        thread::Builder::new().spawn(forward)?;
        Ok(Self { parent: getppid() })
    }

    /// Whether the client has exited. Another process may keep its pipe open, and a blocked thread reads no EOF.
    pub(super) fn is_gone(&self) -> bool {
        getppid() != self.parent || is_hung_up(io::stdout(), PollFlags::empty())
    }

    /// Whether it has closed its end, though not all that it wrote may have been read.
    pub(super) fn has_closed(&self) -> bool {
        is_hung_up(io::stdin(), PollFlags::IN)
    }
}

fn is_hung_up(pipe: impl AsFd, events: PollFlags) -> bool {
    let mut watched = [PollFd::new(&pipe, events)];
    let has_news = poll(&mut watched, Some(&Timespec::default())).is_ok_and(|count| count > 0);
    has_news && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// True if the signal also tells the guard to end.
pub(super) fn forward_signal(signal: i32, server: Option<&mut ServerProcess>) -> bool {
    if let Some(server) = server.filter(|_| signal != SIGCHLD) {
        server.signal(signal);
    }
    matches!(signal, SIGTERM | SIGINT)
}

/// Dies of the signal that the server died of, or else gives the code to exit with.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else { return status.code().unwrap_or(1) as u8 };
    // The server's crash should not leave a core dump of rugstop.
    if !status.core_dumped() {
        drop(signal_hook::low_level::emulate_default_handler(signal));
    }
    128 + signal as u8
}
