//! The system calls that go to the broker. x86-64 has older forms of many.

use libc::*;

use crate::linux::Features;

/// `libc` has no name for it on ARM64.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

const FILES: [c_long; 14] = [
    SYS_openat,
    SYS_mkdirat,
    SYS_mknodat,
    SYS_unlinkat,
    SYS_RENAMEAT,
    SYS_renameat2,
    SYS_linkat,
    SYS_symlinkat,
    SYS_fchmodat,
    SYS_fchmod,
    SYS_fchownat,
    SYS_fchown,
    SYS_utimensat,
    SYS_truncate,
];
const SOCKETS: [c_long; 5] = [SYS_socket, SYS_socketpair, SYS_bind, SYS_listen, SYS_connect];

/// Their first argument is a process.
pub(super) const SIGNALLING: [c_long; 6] =
    [SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_open];

/// They only look for a file, and are too frequent to be watched in an ordinary run.
pub(super) const LOOKING: [c_long; 4] = [SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2];

cfg_select! {
    target_arch = "x86_64" => {
        /// Each with the position of its flags.
        pub(in crate::linux) const OPENING: &[(c_long, usize)] = &[(SYS_openat, 2), (SYS_open, 1)];
        const OLDER_FILES: &[c_long] = &[
            SYS_open, SYS_creat, SYS_mkdir, SYS_mknod, SYS_unlink, SYS_rmdir, SYS_rename, SYS_link, SYS_symlink,
            SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
        ];
        const OLDER_LOOKING: &[c_long] = &[SYS_stat, SYS_lstat, SYS_access];
    }
    _ => {
        /// Each with the position of its flags.
        pub(in crate::linux) const OPENING: &[(c_long, usize)] = &[(SYS_openat, 2)];
        const OLDER_FILES: &[c_long] = &[];
        const OLDER_LOOKING: &[c_long] = &[];
    }
}

pub(in crate::linux) fn brokered(features: Features, learns: bool) -> Vec<c_long> {
    let mut calls = [&FILES, OLDER_FILES, &SOCKETS, &[SYS_execve]].concat();
    if !features.contains_signals() {
        calls.extend(SIGNALLING);
    }
    if learns {
        calls.extend(LOOKING.iter().chain(OLDER_LOOKING));
    }
    calls
}

/// The same call in the one form that the broker knows. A call on an open file gets no path, and one that sets times
/// gets the nanoseconds in their smaller unit as its fifth argument.
#[expect(non_upper_case_globals, reason = "these are the kernel's names")]
pub(super) fn in_newer_form(number: c_long, args: [u64; 6]) -> (c_long, [u64; 6]) {
    let ([a, b, c, d, ..], here) = (args, AT_FDCWD as u64);
    match number {
        SYS_RENAMEAT => (SYS_renameat2, [a, b, c, d, 0, 0]),
        SYS_truncate => (SYS_truncate, [here, a, b, 0, 0, 0]),
        SYS_fchmod => (SYS_fchmodat, [a, 0, b, 0, 0, 0]),
        SYS_fchown => (SYS_fchownat, [a, 0, b, c, 0, 0]),
        SYS_utimensat => (SYS_utimensat, [a, b, c, d, 1, 0]),
        SYS_execve => (SYS_faccessat, [here, a, 0, 0, 0, 0]),
        #[cfg(target_arch = "x86_64")]
        _ => match number {
            SYS_open => (SYS_openat, [here, a, b, c, 0, 0]),
            SYS_creat => (SYS_openat, [here, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b, 0, 0]),
            SYS_mkdir => (SYS_mkdirat, [here, a, b, 0, 0, 0]),
            SYS_mknod => (SYS_mknodat, [here, a, b, c, 0, 0]),
            SYS_unlink => (SYS_unlinkat, [here, a, 0, 0, 0, 0]),
            SYS_rmdir => (SYS_unlinkat, [here, a, AT_REMOVEDIR as u64, 0, 0, 0]),
            SYS_rename => (SYS_renameat2, [here, a, here, b, 0, 0]),
            SYS_link => (SYS_linkat, [here, a, here, b, 0, 0]),
            SYS_symlink => (SYS_symlinkat, [a, here, b, 0, 0, 0]),
            SYS_chmod => (SYS_fchmodat, [here, a, b, 0, 0, 0]),
            SYS_chown => (SYS_fchownat, [here, a, b, c, 0, 0]),
            SYS_lchown => (SYS_fchownat, [here, a, b, c, AT_SYMLINK_NOFOLLOW as u64, 0]),
            SYS_utime => (SYS_utimensat, [here, a, b, 0, 0, 0]),
            SYS_utimes => (SYS_utimensat, [here, a, b, 0, 1000, 0]),
            SYS_futimesat => (SYS_utimensat, [a, b, c, 0, 1000, 0]),
            SYS_stat | SYS_lstat | SYS_access => (SYS_faccessat, [here, a, 0, 0, 0, 0]),
            _ => (number, args),
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => (number, args),
    }
}
