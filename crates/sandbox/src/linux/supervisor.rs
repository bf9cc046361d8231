//! The process that the caller started. It stays outside the sandbox, and stands for the server.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{Pid, getpgrp, getpid};

use super::broker::{Machine, Reporter};
use super::features::IdMaps;
use super::init::{self, Init};
use super::layout::{self, Layout};
use super::scratch::Scratch;
use super::{Features, SetupError, Step, sys};
use crate::{Spec, network, spec};

/// The signals that are passed on to the server, and the one that tells of a child's end.
pub(super) fn handled_signals() -> SigSet {
    use Signal::*;
    [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD].into_iter().collect()
}

/// Gives the code to exit with.
pub(super) fn run(args: &[OsString]) -> Result<u8, SetupError> {
    // SAFETY: this runs first in the process, which has opened nothing yet.
    unsafe { sys::close_inherited() };
    let words = args.strip_prefix(&["--".into()]).unwrap_or(args);
    let text = std::env::var(spec::VARIABLE).unwrap_or_default();
    let (spec, features): (Spec, Features) = serde_json::from_str(&text).step("read its profile")?;
    if !features.confines() {
        return Err(nix::Error::ENOSYS).step("use namespaces, Landlock or seccomp");
    }
    sys::restore_default_action(libc::SIGCHLD);
    let signal_mask = handled_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK).step("block signals")?;

    let home = layout::make_home(&spec)?;
    let scratch = Scratch::new(&home, features).step("make a temporary folder")?;
    let layout = Layout::new(&spec, features, &home, &scratch)?;
    let status = supervise(&spec, features, layout, &scratch, words, signal_mask);
    drop(scratch);
    status.map(end_like)
}

fn supervise(
    spec: &Spec,
    features: Features,
    layout: Layout,
    scratch: &Scratch,
    words: &[OsString],
    signal_mask: SigSet,
) -> Result<ExitStatus, SetupError> {
    let (network, outside) = network::link(features.has_namespaces, features.has_broker, features.landlock, spec)
        .step("set up its network")?;
    let (mut channel, other_end) = UnixStream::pair().step("make a socket")?;
    let (maps, reporter) = (IdMaps::of_this_process(), Reporter::new(spec));
    let machine = Machine::new().step("open the root folder")?;
    // The server stays in a group that was made for it, so that whoever ends the group reaches it directly.
    let keeps_group = getpgrp() == getpid() && features.has_scopes();
    // SAFETY: there is no other thread.
    let forked = unsafe { sys::fork_into(features.namespaces()) }.step("make its namespaces")?;
    let Some(child) = forked else {
        drop((outside, channel));
        let init = Init { spec, features, layout, network, reporter, machine, maps, words, signal_mask, keeps_group };
        sys::exit(init::run(init, other_end).map_or_else(SetupError::print, |()| 0))
    };
    drop((network, other_end, reporter, machine));
    _ = prctl::set_dumpable(false);
    release_streams(&File::open("/dev/null").step("open /dev/null")?);
    let serving = outside.serve(spec);
    scratch.remove_abandoned();
    let own_status = forward_signals(child, &mut channel);
    serving.finish();
    let mut status = [0; 4];
    Ok(ExitStatus::from_raw(channel.read_exact(&mut status).map_or(own_status, |()| i32::from_ne_bytes(status))))
}

/// Leaves the server as the only holder of its input and output, so that the caller notices when it closes them.
pub(super) fn release_streams(null: &File) {
    _ = nix::unistd::dup2_stdin(null);
    _ = nix::unistd::dup2_stdout(null);
}

/// Gives init's status once it has ended.
fn forward_signals(init: Pid, channel: &mut UnixStream) -> i32 {
    loop {
        match handled_signals().wait() {
            Ok(Signal::SIGCHLD) | Err(_) => {
                while let Ok(Some((child, status))) = sys::reap() {
                    if child == init {
                        return status;
                    }
                }
            }
            Ok(signal) => drop(channel.write_all(&[signal as u8])),
        }
    }
}

/// Dies of the signal that the server died of, or else gives its exit code.
fn end_like(status: ExitStatus) -> u8 {
    let Some(number) = status.signal() else { return status.code().unwrap_or(1) as u8 };
    if let Ok(signal) = Signal::try_from(number) {
        sys::restore_default_action(number);
        _ = SigSet::from(signal).thread_unblock();
        _ = nix::sys::signal::raise(signal);
    }
    128 + number as u8
}
