//! Signals and the client's process, where the system has them.

pub use imp::end_like;
pub(super) use imp::{Client, pass_on};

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

    use crate::process::Server;
    use crate::relay::RelayEvent;

    pub(crate) struct Client {
        parent: Option<Pid>,
    }

    impl Client {
        pub(in crate::relay) fn watch(tell: &Sender<RelayEvent>) -> io::Result<Self> {
            let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD])?;
            let tell = tell.clone();
            let forward = move || signals.forever().all(|signal| tell.send(RelayEvent::Signal(signal)).is_ok());
            thread::Builder::new().spawn(forward)?;
            Ok(Self { parent: getppid() })
        }

        /// A pipe can outlive the client in another process's hands, and a pump that waits sees no end of input.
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
    pub(crate) fn pass_on(signal: i32, server: Option<&mut Server>) -> bool {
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

    use crate::process::Server;
    use crate::relay::RelayEvent;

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

    pub(crate) fn pass_on(_: i32, _: Option<&mut Server>) -> bool {
        true
    }

    pub fn end_like(status: ExitStatus) -> u8 {
        status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
    }
}
