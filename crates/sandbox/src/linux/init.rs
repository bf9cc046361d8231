//! The first process in the sandbox. It builds the sandbox, starts the server, and ends all that is left after it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, chdir, fork, setsid};

use super::broker::{Broker, Listener, Machine, Reporter};
use super::features::IdMaps;
use super::layout::Layout;
use super::protection::Protection;
use super::supervisor::{handled_signals, release_streams};
use super::watch::{self, Watch};
use super::{Features, SetupError, Step, filter, landlock, processes, root, side_by_side, sys};
use crate::{Spec, network, spec};

/// How long the processes that outlive the server get to end by themselves.
const GRACE: Duration = Duration::from_secs(1);

/// A shell's exit codes for a program that it cannot find, and for one that it cannot run.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

/// What the supervisor prepared.
pub(super) struct Init<'a> {
    pub(super) spec: &'a Spec,
    pub(super) features: Features,
    pub(super) layout: Layout,
    pub(super) network: network::Inside,
    pub(super) reporter: Reporter,
    pub(super) machine: Machine,
    pub(super) maps: IdMaps,
    pub(super) words: &'a [OsString],
    /// The mask that the supervisor was started with.
    pub(super) signal_mask: SigSet,
    pub(super) keeps_group: bool,
}

/// `supervisor` sends signals as bytes, and gets the server's status.
pub(super) fn run(mut init: Init, mut supervisor: UnixStream) -> Result<(), SetupError> {
    let null = File::open("/dev/null").step("open /dev/null")?;
    let protection = init.confine_self()?;
    let signals = SignalFd::with_flags(&handled_signals(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC);
    let signals = signals.step("watch for signals")?;
    let (channel, other_end) = UnixStream::pair().step("make a socket")?;
    let is_watched = !init.features.has_broker;
    let watch = is_watched.then(|| Watch::new(&init.layout, &protection, &init.reporter)).flatten();
    // SAFETY: the only other thread has ended.
    let ForkResult::Parent { child: server } = unsafe { fork() }.step("start a process")? else {
        sys::exit(init.become_server(&other_end).unwrap_or_else(SetupError::print))
    };
    drop(other_end);
    release_streams(&null);
    let mut tree = Tree { server, signals, status: None, received: SigSet::empty(), was_asked_to_end: false };
    if let Some(listener) = sys::receive_descriptor(&channel).step("start its broker")? {
        let Init { features, layout, network, reporter, machine, .. } = init;
        Broker::new(Listener::new(listener), features, layout, protection, network, reporter, machine)
            .start()
            .step("start its broker")?;
        tree.attend(&mut supervisor, None);
    } else {
        tree.attend(&mut supervisor, watch);
    }
    if let Some(status) = tree.status {
        drop(supervisor.write_all(&status.to_ne_bytes()));
    }
    Ok(())
}

impl Init<'_> {
    fn confine_self(&mut self) -> Result<Protection, SetupError> {
        if self.keeps_group {
            sys::leave_terminal();
        } else {
            setsid().step("leave the terminal")?;
        }
        self.layout.substitutes.extend(self.network.files());
        let protection = if self.features.has_namespaces {
            self.enter_namespaces()?
        } else {
            Protection::new(self.spec, &self.layout, self.features)
        };
        prctl::set_child_subreaper(true).and_then(|()| prctl::set_dumpable(false)).step("protect its first process")?;
        sys::drop_capabilities().step("give up its capabilities")?;
        if self.features.landlock > 0 {
            landlock::restrict_files(&self.layout, self.features, self.reporter.socket()).step("apply Landlock")?;
        }
        Ok(protection)
    }

    fn enter_namespaces(&self) -> Result<Protection, SetupError> {
        let Self { spec, features, ref layout, ref network, .. } = *self;
        self.maps.enter().step("enter its namespaces")?;
        sys::reserve_descriptors();
        // Both need the machine's files, a part of which the new root then covers.
        let (protection, mounts) =
            side_by_side(|| Protection::new(spec, layout, features), || root::mounts(layout, features));
        let mounts = mounts?;
        // The network namespace is this thread's alone, and the mounts are shared.
        let (entered, root) = side_by_side(|| network.enter(), || root::build(layout, &mounts));
        entered.step("set up its network")?;
        root?.enter().step("enter its root folder")?;
        root::cover(layout, &protection, features)?;
        chdir(&layout.working_folder).step("enter its working folder")?;
        Ok(protection)
    }

    /// Returns only if the program cannot be run, with the code to exit with.
    fn become_server(&self, init: &UnixStream) -> Result<u8, SetupError> {
        let (program, args) = self.words.split_first().ok_or(nix::Error::EINVAL).step("read its command")?;
        let mut command = Command::new(program);
        command.args(args).env_remove(spec::VARIABLE).envs(self.layout.variables.iter().cloned());
        for (name, value) in std::env::vars_os() {
            if let Some(own_name) = name.to_str().and_then(|name| name.strip_prefix(spec::DEFERRED)) {
                command.env_remove(&name).env(own_name, value);
            }
        }
        for (name, value) in self.network.variables() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }

        prctl::set_pdeathsig(Signal::SIGKILL).step("tie the server to its first process")?;
        if self.features.landlock > 0 {
            landlock::restrict_server(&self.layout, self.features, self.network.needs_landlock())
                .step("apply Landlock")?;
        }
        if self.features.has_broker {
            // The broker reads the call that starts the program.
            prctl::set_dumpable(true).step("start its broker")?;
        }
        if self.features.has_seccomp {
            let listener = filter::install(self.features, self.spec.learns, self.network.forbids_sockets());
            if let Some(listener) = listener.step("apply seccomp")? {
                sys::send_descriptor(init, &listener).step("start its broker")?;
            }
        }
        self.signal_mask.thread_set_mask().step("unblock signals")?;
        let error = command.exec();
        drop(writeln!(io::stderr(), "rugstop: cannot run {} in its sandbox: {error}", program.display()));
        Ok(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE })
    }
}

/// The server and all that it started.
struct Tree {
    server: Pid,
    signals: SignalFd,
    status: Option<i32>,
    /// Signals that came to the whole group, which the supervisor is about to pass on too.
    received: SigSet,
    was_asked_to_end: bool,
}

impl Tree {
    /// Returns once every process has ended.
    fn attend(&mut self, supervisor: &mut UnixStream, mut watch: Option<Watch>) {
        self.wait_for_server(supervisor, &mut watch);
        self.end(&mut watch);
        watch.iter_mut().for_each(Watch::check);
    }

    /// Also returns if the supervisor is gone.
    fn wait_for_server(&mut self, supervisor: &mut UnixStream, watch: &mut Option<Watch>) {
        let timeout = if watch.is_some() { watch::INTERVAL_MILLISECONDS.into() } else { PollTimeout::NONE };
        while self.status.is_none() {
            let all =
                [supervisor.as_fd(), self.signals.as_fd()].into_iter().chain(watch.iter().flat_map(Watch::descriptor));
            let mut watched = Vec::from_iter(all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            _ = poll(&mut watched, timeout);
            let has_message = watched[0].any() == Some(true);
            watch.iter_mut().for_each(Watch::check);
            self.take_signals();
            if has_message && self.status.is_none() {
                let mut number = [0];
                let Ok(()) = supervisor.read_exact(&mut number) else { return };
                match Signal::try_from(i32::from(number[0])) {
                    // Many servers take a second signal as the order to skip their clean-up.
                    Ok(signal) if self.received.contains(signal) => self.received.remove(signal),
                    signal => _ = kill(self.server, signal.ok()),
                }
            }
        }
    }

    /// Whether any process is left.
    fn take_signals(&mut self) -> bool {
        while let Ok(Some(info)) = self.signals.read_signal() {
            if let Ok(signal) = Signal::try_from(info.ssi_signo as i32) {
                self.received.add(signal);
                self.was_asked_to_end |= signal == Signal::SIGTERM;
            }
        }
        loop {
            match sys::reap() {
                Ok(Some((child, status))) if child == self.server => self.status = Some(status),
                Ok(Some(_)) => {}
                result => return result.is_ok(),
            }
        }
    }

    fn end(&mut self, watch: &mut Option<Watch>) {
        let start = Instant::now();
        if self.take_signals() && !self.was_asked_to_end {
            processes::signal_all(Signal::SIGTERM);
        }
        while self.take_signals() && start.elapsed() < 2 * GRACE {
            if start.elapsed() > GRACE {
                processes::signal_all(Signal::SIGKILL);
            }
            watch.iter_mut().for_each(Watch::check);
            _ = poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], 20u8);
        }
    }
}
