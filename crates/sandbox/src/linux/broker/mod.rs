//! Opens and changes files, and connects sockets, on the server's behalf.
//!
//! Mounts and Landlock hold on to files, so they cannot protect one that is created or replaced later. The broker
//! judges names instead. It copies a call's arguments once, checks the copy, and carries the call out itself, so the
//! server cannot swap them after the check. Changes are made one at a time, so it cannot swap a link either.

mod attributes;
pub(super) mod calls;
mod changes;
mod env_files;
mod listener;
mod machine;
mod open;
mod reporter;
mod sockets;
mod target;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use nix::Result;
use nix::errno::Errno;
use parking_lot::Mutex;

pub(super) use listener::Listener;
use listener::{Answer, Call};
pub(super) use machine::Machine;
pub(super) use reporter::Reporter;

use super::layout::Layout;
use super::protection::Protection;
use super::{Features, processes};
use crate::network;

/// Answers the calls of every process in one sandbox.
pub(super) struct Broker {
    listener: Listener,
    features: Features,
    layout: Layout,
    protection: Protection,
    network: network::Inside,
    reporter: Reporter,
    machine: Machine,
    own_sockets: Mutex<sockets::OwnSockets>,
    written: Mutex<env_files::Written>,
    /// What an index has had for an env file with another text.
    wrong_hashes: Mutex<BTreeSet<Vec<u8>>>,
}

impl Broker {
    pub(super) fn new(
        listener: Listener,
        features: Features,
        layout: Layout,
        protection: Protection,
        network: network::Inside,
        reporter: Reporter,
        machine: Machine,
    ) -> Self {
        let (own_sockets, written, wrong_hashes) = Default::default();
        Self { listener, features, layout, protection, network, reporter, machine, own_sockets, written, wrong_hashes }
    }

    pub(super) fn start(self) -> io::Result<()> {
        let broker = Arc::new(self);
        std::thread::Builder::new().spawn(move || broker.serve()).map(drop)
    }

    fn serve(self: Arc<Self>) {
        loop {
            match self.listener.receive() {
                Ok(call) => self.listener.answer(&call, self.carry_out(&call)),
                // The caller was interrupted or killed before its call was taken.
                Err(Errno::ENOENT | Errno::EINTR) if !self.listener.is_unused() => {}
                Err(_) => return,
            }
        }
    }

    fn carry_out(self: &Arc<Self>, call: &Call) -> Result<Answer> {
        self.written.lock().read_newest();
        let done = |()| Answer::Done;
        match call.number {
            libc::SYS_openat => self.open(call),
            libc::SYS_truncate => self.truncate(call).map(done),
            libc::SYS_mkdirat => self.make_folder(call).map(done),
            libc::SYS_mknodat => self.make_node(call).map(done),
            libc::SYS_symlinkat => self.make_symbolic_link(call).map(done),
            libc::SYS_linkat => self.make_hard_link(call).map(done),
            libc::SYS_unlinkat => self.remove(call).map(done),
            libc::SYS_renameat2 => self.rename(call).map(done),
            libc::SYS_fchmodat => self.change_mode(call).map(done),
            libc::SYS_utimensat => self.change_times(call).map(done),
            libc::SYS_fchownat => self.change_owner(call).map(done),
            libc::SYS_socket | libc::SYS_socketpair => self.make_socket(call),
            libc::SYS_bind => self.bind(call),
            libc::SYS_listen => self.listen(call),
            libc::SYS_connect => self.connect(call),
            number if calls::LOOKING.contains(&number) => {
                self.note_look(call);
                Ok(Answer::Continue)
            }
            number if calls::SIGNALLING.contains(&number) || number == libc::SYS_prlimit64 => check_process(call),
            _ => Err(Errno::ENOSYS),
        }
    }

    /// Does what may block on a thread of its own.
    fn later(
        self: &Arc<Self>,
        call: &Call,
        work: impl FnOnce(&Self) -> Result<Answer> + Send + 'static,
    ) -> Result<Answer> {
        let (broker, call) = (self.clone(), *call);
        let thread = std::thread::Builder::new().spawn(move || broker.listener.answer(&call, work(&broker)));
        thread.map(|_| Answer::Later).map_err(|_| Errno::EAGAIN)
    }
}

/// Lets a call through if the process or group that it names is in the sandbox.
fn check_process(call: &Call) -> Result<Answer> {
    let is_in_group =
        |group: i32| processes::members().any(|pid| processes::number(pid, processes::GROUP) == Some(group));
    let is_inside = match call.int(0) {
        // The sandbox has a session of its own here, and a group never spans two.
        0 => true,
        -1 => false,
        group @ ..0 => is_in_group(group.saturating_neg()),
        pid => processes::is_member(pid),
    };
    if is_inside { Ok(Answer::Continue) } else { Err(Errno::ESRCH) }
}
