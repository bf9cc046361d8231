//! Resolving and opening paths so that no symbolic link is followed unseen.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{FileStat, Mode};
use wildmatch::WildMatch;

use super::sys;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;
/// The size from which a file of settings is not read.
const MAX_READ_BYTES: u64 = 4 << 20;

/// Whether `path` is `folder` or lies in it. Both are resolved. The broker asks this too often for `Path::starts_with`.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let (path, folder) = (path.as_os_str().as_bytes(), folder.as_os_str().as_bytes());
    (matches!(path.get(folder.len()), None | Some(b'/')) || folder.len() == 1) && path.starts_with(folder)
}

/// The names in a path, without the root.
pub(super) fn names(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.as_os_str().as_bytes().split(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(OsStr::from_bytes)
}

/// Whether a path is absolute, and has no `.`, `..` or needless slash.
pub(super) fn is_tidy(path: &Path) -> bool {
    let Some(rest) = path.as_os_str().as_bytes().strip_prefix(b"/") else { return false };
    rest.split(|byte| *byte == b'/').all(|name| !matches!(name, b"" | b"." | b".."))
}

/// An absolute path without `.` and needless slashes.
pub(super) fn tidy(path: &Path) -> PathBuf {
    if is_tidy(path) { path.to_owned() } else { path.components().collect() }
}

/// An absolute path without links, `.` or `..`. It need not exist.
///
/// `read_link` gets each path on the way with what is left to resolve, and says where it leads if it is a link.
pub(super) fn resolve(
    path: &Path,
    mut read_link: impl FnMut(&Path, &Path) -> Result<Option<PathBuf>>,
) -> Result<PathBuf> {
    let (mut done, mut left) = (PathBuf::from("/"), path.to_owned());
    'links: for _ in 0..MAX_LINKS {
        let mut components = left.components();
        while let Some(component) = components.next() {
            match component {
                Component::ParentDir => drop(done.pop()),
                Component::Normal(name) => {
                    done.push(name);
                    if let Some(target) = read_link(&done, components.as_path())? {
                        done.pop();
                        left = target.join(components.as_path());
                        continue 'links;
                    }
                }
                Component::RootDir => done = PathBuf::from("/"),
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        return Ok(done);
    }
    Err(Errno::ELOOP)
}

/// A symbolic link, and its text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    pub(super) path: PathBuf,
    pub(super) target: PathBuf,
}

/// Where a path leads, and the links on the way there.
pub(super) struct Followed {
    pub(super) path: PathBuf,
    pub(super) links: Vec<Link>,
    pub(super) exists: bool,
}

pub(super) fn follow(path: &Path) -> Option<Followed> {
    if !path.components().any(|component| component == Component::ParentDir)
        && let found @ (Ok(_) | Err(Errno::ENOENT)) = open(path, OFlag::O_PATH, Mode::empty())
    {
        return Some(Followed { path: tidy(path), links: Vec::new(), exists: found.is_ok() });
    }
    let mut links = Vec::new();
    let resolved = resolve(path, |path, _| {
        let target = path.read_link().ok();
        links.extend(target.clone().map(|target| Link { path: path.to_owned(), target }));
        Ok(target)
    });
    resolved.ok().map(|path| Followed { exists: path.exists(), path, links })
}

/// Opens a resolved path. It fails if a link has appeared on the way.
pub(super) fn open(path: &Path, flags: OFlag, mode: Mode) -> Result<OwnedFd> {
    let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).mode(mode).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    openat2(AT_FDCWD, path, how)
}

/// A handle on what is at a resolved path, which may be a link.
pub(super) fn locate(path: &Path) -> Result<OwnedFd> {
    open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW, Mode::empty())
}

/// The text of a small file at a resolved path.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    read_from(&open(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty())?.into())
}

pub(super) fn read_from(file: &File) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let length = file.take(MAX_READ_BYTES).read_to_end(&mut text).map_err(sys::errno)?;
    if (length as u64) < MAX_READ_BYTES { Ok(text) } else { Err(Errno::EFBIG) }
}

/// `kind` is one of `libc`'s `S_IF` constants.
pub(super) fn is_kind(status: &FileStat, kind: libc::mode_t) -> bool {
    status.st_mode & libc::S_IFMT == kind
}

/// What exists in `folder` and matches `pattern`, whose names may have `*` in them.
pub(super) fn expand(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    for name in pattern.split('/').filter(|name| !name.is_empty()) {
        if name.contains('*') {
            let name = WildMatch::new(name);
            let entries = found.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            found =
                entries.filter(|one| name.matches(&one.file_name().to_string_lossy())).map(|one| one.path()).collect();
        } else {
            found.iter_mut().for_each(|path| path.push(name));
        }
    }
    found.retain(|path| path.symlink_metadata().is_ok());
    found
}
