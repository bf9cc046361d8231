//! The seccomp filter: which system calls are refused, and which go to the broker.

use std::mem::offset_of;
use std::os::fd::OwnedFd;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO,
    SECCOMP_RET_USER_NOTIF, c_long, seccomp_data, sock_filter,
};
use nix::errno::Errno;

use super::broker::calls;
use super::{Features, sys};

const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// Calls from this number on are newer than the filter, and some of them change files. Programs do without them.
const FIRST_UNKNOWN: u32 = 463;
const SYS_FCHMODAT2: c_long = 452;

const F_SETOWN_EX: u32 = 15;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;

pub(super) const ALLOW_ALL: [sock_filter; 1] = [give(SECCOMP_RET_ALLOW)];

/// The keyring, and ways to act that no filter sees. They seem to be missing, which programs are prepared for.
const MISSING: [c_long; 11] = [
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_fanotify_init,
    libc::SYS_syslog,
];

/// Ways to give a file another path. A user namespace of the server's own, as Chromium makes, would permit them.
const MOUNTING: [c_long; 10] = [
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_fsmount,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
];

/// An access list is an attribute, and changes a file's permissions.
const ATTRIBUTES: [c_long; 6] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

const SHARED_IPC: [c_long; 13] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

const TRACING: [c_long; 4] =
    [libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd];

/// A test of the lower half of an argument, by its position.
#[derive(Clone, Copy)]
enum Test {
    Is(usize, u32),
    IsNot(usize, u32),
    HasBits(usize, u32),
}

/// A filter in the making. The first rule that applies to a call decides.
struct Program(Vec<sock_filter>);

const fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

const fn give(action: u32) -> sock_filter {
    instruction(BPF_RET, action, 0, 0)
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0)
}

fn fail(errno: i32) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

impl Program {
    fn new() -> Self {
        Self(vec![
            load(offset_of!(seccomp_data, arch)),
            instruction(BPF_JMP | BPF_JEQ, ARCHITECTURE, 1, 0),
            give(fail(libc::ENOSYS)),
            load(offset_of!(seccomp_data, nr)),
            instruction(BPF_JMP | BPF_JGE, FIRST_UNKNOWN, 0, 1),
            give(fail(libc::ENOSYS)),
        ])
    }

    fn always(&mut self, calls: &[c_long], action: u32) {
        for call in calls {
            self.0.extend([instruction(BPF_JMP | BPF_JEQ, *call as u32, 0, 1), give(action)]);
        }
    }

    fn when(&mut self, call: c_long, tests: &[Test], action: u32) {
        self.0.push(instruction(BPF_JMP | BPF_JEQ, call as u32, 0, 2 * tests.len() as u8 + 2));
        for (done, test) in tests.iter().enumerate() {
            let to_end = 2 * (tests.len() - done) as u8 - 1;
            let (argument, jump) = match *test {
                Test::Is(argument, value) => (argument, instruction(BPF_JMP | BPF_JEQ, value, 0, to_end)),
                Test::IsNot(argument, value) => (argument, instruction(BPF_JMP | BPF_JEQ, value, to_end, 0)),
                Test::HasBits(argument, bits) => (argument, instruction(BPF_JMP | BPF_JSET, bits, 0, to_end)),
            };
            self.0.extend([load(offset_of!(seccomp_data, args) + 8 * argument), jump]);
        }
        self.0.extend([give(action), load(offset_of!(seccomp_data, nr))]);
    }

    fn refuse_sockets(&mut self, features: Features, forbids_internet: bool) {
        let known = [libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6];
        let allowed = known.iter().take(if forbids_internet { 2 } else { known.len() });
        let is_other: Vec<_> = allowed.map(|family| Test::IsNot(0, *family as u32)).collect();
        self.when(libc::SYS_socket, &is_other, fail(libc::EAFNOSUPPORT));
        self.when(libc::SYS_socketpair, &[Test::IsNot(0, libc::AF_UNIX as u32)], fail(libc::EOPNOTSUPP));
        if !features.has_namespaces {
            // This flag connects without `connect`.
            for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
                self.when(call, &[Test::HasBits(flags, libc::MSG_FASTOPEN as u32)], fail(libc::EOPNOTSUPP));
            }
        }
    }

    fn refuse_other_processes(&mut self, features: Features) {
        for request in [libc::TIOCSTI, libc::TIOCLINUX] {
            self.when(libc::SYS_ioctl, &[Test::Is(1, request as u32)], fail(libc::EPERM));
        }
        if !features.has_namespaces {
            self.always(&SHARED_IPC, fail(libc::ENOSYS));
        }
        if !features.has_own_pids && features.landlock == 0 {
            self.always(&TRACING, fail(libc::EPERM));
        }
        if !features.has_own_pids {
            let action = if features.has_broker { SECCOMP_RET_USER_NOTIF } else { fail(libc::EPERM) };
            self.when(libc::SYS_prlimit64, &[Test::IsNot(0, 0)], action);
        }
        if !features.contains_signals() {
            // A descriptor's owner gets its signals.
            let (fcntl, ioctl) = (libc::SYS_fcntl, libc::SYS_ioctl);
            for (call, request) in
                [(fcntl, libc::F_SETOWN as u32), (fcntl, F_SETOWN_EX), (ioctl, FIOSETOWN), (ioctl, SIOCSPGRP)]
            {
                self.when(call, &[Test::Is(1, request)], fail(libc::EPERM));
            }
        }
    }

    fn send_to_broker(&mut self, features: Features, learns: bool) {
        // Such a descriptor only names a file, and the kernel does not let the broker hand one over.
        for (call, flags) in calls::OPENING {
            self.when(*call, &[Test::HasBits(*flags, libc::O_PATH as u32)], SECCOMP_RET_ALLOW);
        }
        self.always(&calls::brokered(features, learns), SECCOMP_RET_USER_NOTIF);
        // Rules that the server set for itself would not bind the broker, so it is told that there are none.
        self.always(&[libc::SYS_openat2, SYS_FCHMODAT2, libc::SYS_landlock_create_ruleset], fail(libc::ENOSYS));
        self.always(&ATTRIBUTES, fail(libc::EOPNOTSUPP));
        // The broker could not read the calls of a process that may not be dumped.
        self.when(libc::SYS_prctl, &[Test::Is(0, libc::PR_SET_DUMPABLE as u32), Test::Is(1, 0)], fail(0));
    }
}

/// Binds this process and its children. Gives the listener if there is a broker.
pub(super) fn install(features: Features, learns: bool, forbids_internet: bool) -> nix::Result<Option<OwnedFd>> {
    let mut program = Program::new();
    program.refuse_other_processes(features);
    program.refuse_sockets(features, forbids_internet);
    program.always(&MISSING, fail(libc::ENOSYS));
    program.always(&MOUNTING, fail(libc::EPERM));
    if features.has_broker {
        program.send_to_broker(features, learns);
    }
    program.0.extend(ALLOW_ALL);
    if !features.has_broker {
        return sys::install_filter(&program.0, 0);
    }
    // Since Linux 5.19, a signal need not restart a call that the broker has begun to carry out.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    match sys::install_filter(&program.0, listener | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => sys::install_filter(&program.0, listener),
        installed => installed,
    }
}
