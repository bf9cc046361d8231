//! Builds a root folder that holds only the [`Layout`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::Mode;

use super::layout::{Layout, Zone, backing};
use super::protection::{Level, Protection};
use super::stage::{Mount, Stage};
use super::{Features, SetupError, Step, paths, sys};

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

const NONE: Option<&str> = None;

pub(super) fn build(layout: &Layout, mounts: &[(PathBuf, Mount)]) -> Result<Stage, SetupError> {
    let mut stage = Stage::new().step("make its root folder")?;
    for (path, mount) in mounts {
        stage.attach(path, mount).step(format_args!("mount {}", path.display()))?;
    }

    // Nothing is ever made in a folder of the machine's.
    let is_own = |path: &Path| layout.zone(path) < Zone::System;
    let named = layout.links.iter().filter(|link| is_own(&link.path) && !is_substituted(layout, &link.path));
    let mut links: BTreeMap<_, _> = named.map(|link| (link.path.as_path(), link.target.clone())).collect();
    links.extend(DEVICE_LINKS.map(|(path, target)| (Path::new(path), target.into())));
    links.extend(layout.files.iter().filter(|file| file.is_linked).map(|file| (&*file.path, backing(&file.path))));
    for (path, target) in links {
        stage.make_link(path, &target).step(format_args!("link {}", path.display()))?;
    }
    for (path, text) in &layout.substitutes {
        if Path::new(path).parent().is_some_and(is_own) {
            stage.make_file(Path::new(path), text).step(format_args!("write {path}"))?;
        }
    }
    stage.make_folder(&layout.working_folder).step("make its working folder")?;
    Ok(stage)
}

fn is_substituted(layout: &Layout, path: &Path) -> bool {
    layout.substitutes.iter().any(|(own, _)| path == Path::new(own))
}

/// What is to be mounted, in the order of its paths.
pub(super) fn mounts(layout: &Layout, features: Features) -> Result<Vec<(PathBuf, Mount)>, SetupError> {
    let new = |kind, options, flags| Mount::New { kind, options, flags: flags | MsFlags::MS_NOSUID };
    let mut copies = Vec::new();
    let mut mounts = Vec::new();
    for area in &layout.areas {
        let path = area.path.clone();
        let devices = if path.starts_with("/dev") { 0 } else { MOUNT_ATTR_NODEV };
        match (&area.source, area.zone) {
            (Some(source), Zone::Write | Zone::Private) => copies.push((path, source.as_path(), devices)),
            (Some(source), _) => copies.push((path, source, devices | MOUNT_ATTR_RDONLY)),
            (None, Zone::Proc) => {
                // Root can set the kernel's parameters there without any capability, unless the broker refuses it.
                let (flags, attributes) =
                    if features.has_broker { (MsFlags::empty(), 0) } else { (MsFlags::MS_RDONLY, MOUNT_ATTR_RDONLY) };
                if features.has_own_pids {
                    mounts.push((path, new("proc", "", flags | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC)));
                } else {
                    copies.push((path, &area.path, attributes));
                }
            }
            (None, Zone::Device) => mounts.push((path, new("devpts", "newinstance,ptmxmode=666", MsFlags::empty()))),
            (None, Zone::Private) => mounts.push((path, new("tmpfs", "mode=1777", MsFlags::MS_NODEV))),
            (None, _) if devices == 0 => mounts.push((path, new("tmpfs", "mode=755", MsFlags::empty()))),
            (None, _) => {}
        }
    }
    for file in &layout.files {
        let (path, programs) =
            if file.is_linked { (backing(&file.folder), MOUNT_ATTR_NOEXEC) } else { (file.folder.clone(), 0) };
        copies.push((path, &file.folder, MOUNT_ATTR_NODEV | programs));
    }
    for (path, source, attributes) in copies {
        match paths::open(source, OFlag::O_PATH, Mode::empty()) {
            // It was removed just now, or only a capability made it reachable.
            Err(Errno::ENOENT | Errno::EACCES) => {}
            opened => {
                let copy = opened.and_then(|source| sys::copy_mounts(&source, attributes | MOUNT_ATTR_NOSUID));
                mounts.push((path, Mount::Copy(copy.step(format_args!("open {}", source.display()))?)));
            }
        }
    }
    mounts.retain(|(path, _)| !is_substituted(layout, path));
    mounts.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(mounts)
}

/// Covers with mounts the files that are to seem absent, and without a broker all protected files that exist now.
/// Call it inside the new root.
pub(super) fn cover(layout: &Layout, protection: &Protection, features: Features) -> Result<(), SetupError> {
    let mut covers = BTreeMap::from_iter(protection.absent.iter().map(|path| (path.as_path(), Some(Level::Hidden))));
    for (path, _) in protection.paths.iter().filter(|(path, _)| !features.has_broker && path.exists()) {
        let zone = layout.zone(path);
        if let Some(level) = protection.level(path, zone).filter(|level| *level == Level::Hidden || zone == Zone::Write)
        {
            covers.insert(path.as_path(), Some(level));
            // A folder that is a mount cannot be renamed.
            for folder in path.ancestors().skip(1).take_while(|folder| layout.zone(folder) == Zone::Write) {
                covers.entry(folder).or_insert(None);
            }
        }
    }
    for (path, level) in covers {
        cover_one(path, level).step(format_args!("protect {}", path.display()))?;
    }
    Ok(())
}

fn cover_one(path: &Path, level: Option<Level>) -> nix::Result<()> {
    // What lies in a hidden folder is gone by now.
    let Ok(target) = paths::locate(path) else { return Ok(()) };
    let copy = match level {
        None => sys::copy_mounts(&target, 0)?,
        Some(Level::ReadOnly) => sys::copy_mounts(&target, MOUNT_ATTR_RDONLY)?,
        Some(Level::Hidden) if path.is_dir() => {
            return mount(NONE, path, Some("tmpfs"), MsFlags::MS_RDONLY, Some("mode=0"));
        }
        // A device cannot be opened on a mount without devices.
        Some(Level::Hidden) => sys::copy_mounts(&paths::locate(Path::new("/dev/null"))?, MOUNT_ATTR_NODEV)?,
    };
    sys::attach_mounts(&copy, &target, OsStr::new(""))
}
