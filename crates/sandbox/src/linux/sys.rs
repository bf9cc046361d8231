//! The system calls that `nix` lacks, or has only for glibc.

use std::ffi::{CStr, OsStr};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

use libc::{c_int, c_long, c_ulong};
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use nix::{NixPath, Result};

const EMPTY: &CStr = c"";

/// # Safety
/// `result` must come from a call that returns a new descriptor.
unsafe fn owned(result: c_long) -> Result<OwnedFd> {
    // SAFETY: nothing else owns a new descriptor.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

pub(super) fn errno(error: std::io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::EIO, Errno::from_raw)
}

/// A path that leads to what `fd` has open, whatever has been renamed since.
pub(super) fn path_of(fd: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}

/// Like `fork`, into new namespaces. The child gets `None`.
///
/// # Safety
/// No other thread of the process may be at work.
pub(super) unsafe fn fork_into(namespaces: CloneFlags) -> Result<Option<Pid>> {
    let flags = c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: without a stack or shared memory, the child continues in a copy of this process.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Runs `work` in a child in new namespaces, and gives its exit code. The child borrows this process's memory, since
/// a copy would slow every later write of a large caller. Its end sends no signal, so no handler takes its status.
///
/// # Safety
/// `work` must only make system calls.
pub(super) unsafe fn run_in_child(namespaces: CloneFlags, mut work: impl FnMut() -> u8) -> Option<i32> {
    const STACK_BYTES: usize = 256 << 10;
    let (mut stack, flags) = (vec![0; STACK_BYTES], namespaces | CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK);
    // The caller's handlers must not run in the child.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).ok()?;
    // SAFETY: this thread waits until the child has ended, so the stack and the closure outlive it.
    let child = unsafe { nix::sched::clone(Box::new(|| work().into()), &mut stack, flags, None) };
    _ = mask.thread_set_mask();
    loop {
        match waitpid(child.ok()?, Some(WaitPidFlag::__WALL)) {
            Ok(WaitStatus::Exited(_, code)) => return Some(code),
            Err(Errno::EINTR) => {}
            _ => return None,
        }
    }
}

/// Ends a forked process without running what its parent registered.
pub(super) fn exit(code: u8) -> ! {
    // SAFETY: it takes no pointer, and does not return.
    unsafe { libc::_exit(code.into()) }
}

/// A child that has ended, with its raw status. `nix` fails for one that a real-time signal ended.
pub(super) fn reap() -> Result<Option<(Pid, c_int)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), status)))
}

/// How long all the threads of a process have run.
pub(super) fn processor_time(pid: i32) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both outlive the calls.
    let is_read =
        unsafe { libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub(super) fn restore_default_action(signal: c_int) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Closes all but the standard three.
///
/// # Safety
/// Nothing in the process may own another descriptor.
pub(super) unsafe fn close_inherited() {
    // SAFETY: the caller vouches that they are unused.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3usize, u32::MAX as usize, 0usize) != 0 {
            let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
            let numbers: Vec<RawFd> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
            for fd in numbers.into_iter().filter(|fd| *fd > 2) {
                libc::close(fd);
            }
        }
    }
}

/// Makes room for descriptors now. Once a process has threads, the kernel takes many milliseconds for that.
pub(super) fn reserve_descriptors() {
    const HIGHEST: RawFd = 511;
    // SAFETY: it takes no pointer, and returns a new descriptor.
    drop(unsafe { owned(libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, HIGHEST).into()) });
}

/// Gives up the controlling terminal, if there is one.
pub(super) fn leave_terminal() {
    if let Ok(terminal) = std::fs::File::open("/dev/tty") {
        // SAFETY: this request has no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}

/// Gives up every capability for good, also for root.
pub(super) fn drop_capabilities() -> Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    nix::sys::prctl::set_no_new_privs()?;
    for capability in 0..c_ulong::from(u64::BITS) {
        // SAFETY: it takes no pointer. It fails past the last capability, or if there was none to begin with.
        if unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize) } != 0 {
            break;
        }
    }
    let (mut header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: both arrays have the layout of version 3, and outlive the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
}

/// The version of Landlock's interface, or 0.
pub(super) fn landlock_version() -> u32 {
    // SAFETY: with this flag, the call reads nothing and only returns the version.
    u32::try_from(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1usize) }).unwrap_or(0)
}

pub(super) fn has_filter() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

/// Installs a seccomp filter, and returns its listener if `flags` ask for one.
pub(super) fn install_filter(program: &[libc::sock_filter], flags: c_ulong) -> Result<Option<OwnedFd>> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Before Linux 5.16, a filter would otherwise turn on defences that slow all of the program's work.
    let (mode, flags) = (c_ulong::from(libc::SECCOMP_SET_MODE_FILTER), flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the kernel only reads the program, which outlives the call. A listener is a new descriptor.
    unsafe {
        let result = libc::syscall(libc::SYS_seccomp, mode, flags, &program);
        if flags & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 {
            return Errno::result(result).map(|_| None);
        }
        owned(result).map(Some)
    }
}

/// A detached copy of the mounts at and below `source`, with these `MOUNT_ATTR_` flags added.
pub(super) fn copy_mounts(source: &OwnedFd, attributes: u64) -> Result<OwnedFd> {
    let whole = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as u32;
    let flags = whole | libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the path and `change` outlive the calls, and the first returns a new descriptor.
    unsafe {
        let copy = owned(libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), EMPTY.as_ptr(), flags))?;
        let size = size_of_val(&change);
        Errno::result(libc::syscall(libc::SYS_mount_setattr, copy.as_raw_fd(), EMPTY.as_ptr(), whole, &change, size))?;
        Ok(copy)
    }
}

/// Attaches them at a name in a folder, or with an empty name at `target` itself.
pub(super) fn attach_mounts(copy: &OwnedFd, target: &OwnedFd, name: &OsStr) -> Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    let (from, to) = (copy.as_raw_fd(), target.as_raw_fd());
    // SAFETY: both names outlive the call.
    let attach =
        |name: &CStr| unsafe { libc::syscall(libc::SYS_move_mount, from, EMPTY.as_ptr(), to, name.as_ptr(), flags) };
    Errno::result(name.with_nix_path(attach)?).map(drop)
}

/// `renameat2`, from and to a name in a folder.
pub(super) fn rename(from: (&OwnedFd, &OsStr), to: (&OwnedFd, &OsStr), flags: u32) -> Result<()> {
    let result = from.1.with_nix_path(|old| {
        // SAFETY: both names outlive the call.
        to.1.with_nix_path(|new| unsafe {
            libc::syscall(libc::SYS_renameat2, from.0.as_raw_fd(), old.as_ptr(), to.0.as_raw_fd(), new.as_ptr(), flags)
        })
    });
    Errno::result(result??).map(drop)
}

/// A duplicate of another process's descriptor.
pub(super) fn duplicate_from(process: i32, fd: RawFd) -> Result<OwnedFd> {
    // SAFETY: neither call takes a pointer, and both return a new descriptor.
    unsafe {
        let process = owned(libc::syscall(libc::SYS_pidfd_open, process, 0usize))?;
        owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0usize))
    }
}

/// `connect` with an address of any family, as its bytes.
pub(super) fn connect(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies no more than the slice's length.
    Errno::result(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
}

/// `bind` with an address of any family, as its bytes.
pub(super) fn bind(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies no more than the slice's length.
    Errno::result(unsafe { libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
}

pub(super) fn send_descriptor(channel: &impl AsFd, fd: &OwnedFd) -> Result<()> {
    let rights = [ControlMessage::ScmRights(&[fd.as_raw_fd()])];
    sendmsg::<()>(channel.as_fd().as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::empty(), None).map(drop)
}

/// `None` if the other end was closed instead.
pub(super) fn receive_descriptor(channel: &impl AsFd) -> Result<Option<OwnedFd>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut data = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(channel.as_fd().as_raw_fd(), &mut data, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let Some(ControlMessageOwned::ScmRights(fds)) = message.cmsgs()?.next() else { return Ok(None) };
    // SAFETY: a received descriptor is new.
    fds.first().map(|fd| unsafe { owned((*fd).into()) }).transpose()
}

/// A number from the text of a file in `/proc` that has a line for each.
pub(super) fn field(text: &str, name: &str, radix: u32) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    u64::from_str_radix(value.trim(), radix).ok()
}
