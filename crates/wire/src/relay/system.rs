//! Signals and the client's process, where the system has them.

pub use imp::end_like;
pub(super) use imp::{Client, forward_signal};

#[cfg(unix)]
mod imp {
    use std::os::fd::AsFd;
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;
    use std::sync::mpsc::Sender;
    use std::{io, thread};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::process::{Pid, getppid};
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::Signals;

    use crate::process::ServerProcess;
    use crate::relay::RelayEvent;

    /// Watches the client's process and pipes.
    pub(crate) struct Client {
        parent: Option<Pid>,
    }

    impl Client {
        pub(in crate::relay) fn watch(sender: &Sender<RelayEvent>) -> io::Result<Self> {
            let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD])?;
            let sender = sender.clone();
            let forward = move || signals.forever().all(|signal| sender.send(RelayEvent::Signal(signal)).is_ok());
            thread::Builder::new().spawn(forward)?;
            Ok(Self { parent: getppid() })
        }

        /// Whether the client has exited. Another process may keep its pipe open, and a blocked thread reads no EOF.
        pub(crate) fn is_gone(&self) -> bool {
            getppid() != self.parent || is_hung_up(io::stdout(), PollFlags::empty())
        }

        /// Whether it has closed its end, though not all that it wrote may have been read.
        pub(crate) fn has_closed(&self) -> bool {
            is_hung_up(io::stdin(), PollFlags::IN)
        }
    }

    fn is_hung_up(pipe: impl AsFd, events: PollFlags) -> bool {
        let mut watched = [PollFd::new(&pipe, events)];
        let has_news = poll(&mut watched, Some(&Timespec::default())).is_ok_and(|count| count > 0);
        has_news && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }

    /// True if the signal also tells the guard to end.
    pub(crate) fn forward_signal(signal: i32, server: Option<&mut ServerProcess>) -> bool {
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
}

#[cfg(not(unix))]
mod imp {
    use std::io;
    use std::process::ExitStatus;
    use std::sync::mpsc::Sender;

    use crate::process::ServerProcess;
    use crate::relay::RelayEvent;

    /// Without signals or parent ids, only the end of its input shows that the client has left.
    pub(crate) struct Client;

    impl Client {
        pub(in crate::relay) fn watch(_: &Sender<RelayEvent>) -> io::Result<Self> {
            Ok(Self)
        }

        pub(crate) fn is_gone(&self) -> bool {
            false
        }

        pub(crate) fn has_closed(&self) -> bool {
            false
        }
    }

    pub(crate) fn forward_signal(_: i32, _: Option<&mut ServerProcess>) -> bool {
        true
    }

    pub fn end_like(status: ExitStatus) -> u8 {
        status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
    }
}
