//! Finds out what the kernel, and any sandbox around rugstop, lets it use.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::io::IoSliceMut;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::{getegid, geteuid, getpid, write};
use serde::{Deserialize, Serialize};

use super::broker::Listener;
use super::{filter, paths, sys};
use crate::network;

/// The versions of Landlock that first cover truncating a file, signals and abstract sockets, and other Unix sockets.
const LANDLOCK_TRUNCATE: u32 = 3;
const LANDLOCK_SCOPES: u32 = 6;
const LANDLOCK_SOCKETS: u32 = 9;

const NONE: Option<&CStr> = None;

/// What the sandbox can be built from here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Features {
    /// User, mount, IPC and network namespaces.
    pub(super) has_namespaces: bool,
    /// A PID namespace too. It needs a `/proc` of its own, which most containers refuse.
    pub(super) has_own_pids: bool,
    pub(super) has_seccomp: bool,
    /// A seccomp listener, and the right to read a child's memory.
    pub(super) has_broker: bool,
    /// The broker can act on the server's own sockets.
    pub(super) shares_sockets: bool,
    pub(super) landlock: u32,
}

/// The lines that keep the user's ids the same in a new user namespace.
pub(super) struct IdMaps([(&'static CStr, String); 3]);

impl IdMaps {
    pub(super) fn of_this_process() -> Self {
        Self([
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{0} {0} 1", geteuid())),
            (c"/proc/self/gid_map", format!("{0} {0} 1", getegid())),
        ])
    }

    /// The first steps in new namespaces. They allocate nothing.
    pub(super) fn enter(&self) -> nix::Result<()> {
        for (path, line) in &self.0 {
            write(open(*path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, line.as_bytes())?;
        }
        mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
    }
}

impl Features {
    pub(crate) fn probe() -> Self {
        let has_proc = fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&getpid().to_string()));
        let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let may_trace = has_proc && !matches!(yama.trim(), "2" | "3");
        let all = Self { has_namespaces: true, has_own_pids: true, ..Self::default() }.namespaces();
        // A network namespace takes a millisecond to make, so it is tried only if something might refuse it alone.
        let is_limited = fs::read("/proc/sys/user/max_net_namespaces").map_or(true, |limit| limit.starts_with(b"0"));
        let tries_network = is_limited || sys::has_filter() || !Path::new("/proc/self/ns/net").exists();
        let found = in_child(all, tries_network).or_else(|| in_child(CloneFlags::empty(), false)).unwrap_or(0);
        let [has_namespaces, has_own_pids, has_seccomp, has_listener, shares_sockets] =
            [0, 1, 2, 3, 4].map(|bit| found >> bit & 1 == 1);
        let (has_broker, landlock) = (has_listener && may_trace, sys::landlock_version());
        // The first version refuses every rename between folders, which breaks honest servers.
        let landlock = if landlock > 1 { landlock } else { 0 };
        Self { has_namespaces, has_own_pids, has_seccomp, has_broker, shares_sockets, landlock }
    }

    /// Those that init starts in. It makes the network namespace later, while the mounts are made.
    pub(super) fn namespaces(self) -> CloneFlags {
        let mut flags = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
        flags.set(CloneFlags::CLONE_NEWPID, self.has_own_pids);
        if self.has_namespaces { flags } else { CloneFlags::empty() }
    }

    pub(super) fn has_scopes(self) -> bool {
        self.landlock >= LANDLOCK_SCOPES
    }

    /// Whether the server opens its own id maps, which Chromium's nested namespaces need. Landlock then keeps such a
    /// call inside its `/proc`, where only root could do harm.
    pub(super) fn opens_id_maps(self) -> bool {
        self.has_broker && self.has_own_pids && self.landlock > 0 && !geteuid().is_root()
    }

    /// Whether the server can have Unix datagram sockets. Each message may name another receiver, which only Landlock
    /// can check, and the broker must then make the server's other connections.
    pub(super) fn has_datagrams(self) -> bool {
        self.landlock >= LANDLOCK_SOCKETS && self.has_broker && self.shares_sockets
    }

    /// Whether the kernel by itself keeps signals inside the sandbox.
    pub(super) fn contains_signals(self) -> bool {
        self.has_own_pids || self.has_scopes()
    }

    pub(crate) fn confines(self) -> bool {
        self.has_namespaces || self.has_broker || self.landlock > 0
    }

    pub(crate) fn confines_files(self) -> bool {
        self.has_namespaces || self.has_broker || self.landlock >= LANDLOCK_TRUNCATE
    }

    pub(crate) fn gaps(self) -> Vec<String> {
        if !self.confines() {
            return vec![
                "servers are not confined, since namespaces, Landlock and seccomp listeners are all refused".into(),
            ];
        }
        let (is_open, lacks_broker) = (!self.has_namespaces, !self.has_broker);
        let guards_sockets = self.has_broker && self.shares_sockets;
        let gaps = [
            (is_open, "a server can see whether any file exists, since user namespaces are refused"),
            (
                is_open && self.landlock == 0,
                "a server can run any program of yours, though confined, since Landlock is missing",
            ),
            (
                lacks_broker && !is_open,
                "inside a granted folder, a server can create protected files (they are then set aside, and it is \
                 stopped), and reach those that lie in a subfolder or were replaced while it ran, since seccomp listeners are refused",
            ),
            (
                lacks_broker && is_open,
                "keys and protected files inside a granted folder are not protected, and a server can change the \
                 permissions and times of your files, since seccomp listeners are refused",
            ),
            (
                lacks_broker && is_open && self.landlock < LANDLOCK_TRUNCATE,
                "a server can empty your files, since Landlock is too old",
            ),
            (lacks_broker, "refused paths are not named, and a file cannot be granted before it exists"),
            (
                !guards_sockets && (!is_open || self.landlock >= LANDLOCK_SOCKETS),
                "a server can reach Unix sockets that lie in a granted folder, since its connections cannot be made for it",
            ),
            (
                !guards_sockets && is_open && self.landlock < LANDLOCK_SOCKETS,
                "a server can reach your Unix sockets, since its connections cannot be made for it and Landlock is too old",
            ),
            (lacks_broker && !self.has_own_pids, "a server can read the command lines of other processes"),
            (lacks_broker && !self.contains_signals(), "a server can send signals to your other processes"),
            (!self.has_seccomp, "a server can use the kernel's keyring, since seccomp is refused"),
        ];
        let own = gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned());
        own.chain(network::gaps(self.has_namespaces, self.has_broker, self.landlock)).collect()
    }
}

/// Tries each feature in a child, which has one bit for each in its exit code.
fn in_child(namespaces: CloneFlags, tries_network: bool) -> Option<i32> {
    let maps = IdMaps::of_this_process();
    let try_all = || {
        let has_namespaces = !namespaces.is_empty()
            && maps.enter().and_then(|()| try_mounts()).is_ok()
            && (!tries_network || unshare(CloneFlags::CLONE_NEWNET).is_ok());
        let has_own_pids = has_namespaces && mount(NONE, c"/proc", Some(c"proc"), MsFlags::MS_NOEXEC, NONE).is_ok();
        let has_seccomp = nix::sys::prctl::set_no_new_privs().and(sys::install_filter(&filter::ALLOW_ALL, 0)).is_ok();
        let shares_sockets = open(c"/", OFlag::O_PATH, Mode::empty())
            .and_then(|any| sys::duplicate_from(getpid().as_raw(), any.as_raw_fd()))
            .is_ok();
        let found = [has_namespaces, has_own_pids, has_seccomp, try_broker() == Ok(true), shares_sockets];
        found.iter().rev().fold(0, |code, is_found| code << 1 | u8::from(*is_found))
    };
    // SAFETY: it only makes system calls.
    unsafe { sys::run_in_child(namespaces, try_all) }
}

fn try_mounts() -> nix::Result<()> {
    let copy = sys::copy_mounts(&paths::locate(Path::new("/dev"))?, libc::MOUNT_ATTR_RDONLY)?;
    mount(NONE, c"/dev", Some(c"tmpfs"), MsFlags::empty(), NONE)?;
    sys::attach_mounts(&copy, &paths::locate(Path::new("/dev"))?, OsStr::new(""))?;
    // A folder that is no mount is invalid as a root, which the kernel says only if the call is permitted at all.
    match nix::unistd::pivot_root(c"/proc/self", c"/proc/self") {
        Err(nix::Error::EINVAL | nix::Error::EBUSY) => Ok(()),
        other => other,
    }
}

fn try_broker() -> nix::Result<bool> {
    let (source, mut copy) = ([0u8], [0u8]);
    let remote = [RemoteIoVec { base: source.as_ptr().addr(), len: 1 }];
    process_vm_readv(getpid(), &mut [IoSliceMut::new(&mut copy)], &remote)?;
    paths::locate(Path::new("/"))?;
    let listener = sys::install_filter(&filter::ALLOW_ALL, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
    Ok(listener.is_some_and(|listener| Listener::new(listener).can_send_descriptors()))
}
