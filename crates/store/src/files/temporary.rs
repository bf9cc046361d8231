//! The temporary file of an atomic write. It may hold a secret, so it must not be left behind.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;
use std::time::Duration;

use tempfile::{Builder, TempPath};

const PREFIX: &str = ".rugstop-";
const SUFFIX: &str = ".draft";
/// A file without a lock may still be in use: a new one is not locked yet, and on Windows none is.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub(super) struct TemporaryFile {
    pub(super) file: File,
    /// On Linux the file has no name until it is whole, so the system discards it if its writer is killed.
    name: Option<TempPath>,
    mode: u32,
}

impl TemporaryFile {
    /// `mode` has its permissions on Unix, before the umask.
    pub(super) fn new(folder: &Path, mode: u32) -> io::Result<Self> {
        remove_abandoned(folder);
        match unnamed::create(folder, mode) {
            Ok(file) => Ok(Self::locked(file, None, mode)),
            Err(_) => Self::named(folder, mode),
        }
    }

    fn named(folder: &Path, mode: u32) -> io::Result<Self> {
        #[cfg_attr(windows, expect(unused_mut))]
        let mut builder = names();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        let (file, name) = builder.tempfile_in(folder).map(tempfile::NamedTempFile::into_parts)?;
        Ok(Self::locked(file, Some(name), mode))
    }

    /// The lock shows that its writer is still running. On Windows it would keep readers out of the finished file.
    fn locked(file: File, name: Option<TempPath>, mode: u32) -> Self {
        if cfg!(unix) {
            drop(file.try_lock());
        }
        Self { file, name, mode }
    }

    pub(super) fn replace(mut self, folder: &Path, path: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        // This fails if there is a file to replace. Only then does it need a name of its own, for a moment.
        if self.name.is_none() && unnamed::link(&self.file, path).is_ok() {
            return Ok(());
        }
        let link = || names().make_in(folder, |name| unnamed::link(&self.file, name)).ok();
        if let Some(name) = self.name.take().or_else(|| Some(link()?.into_temp_path())) {
            return Ok(name.persist(path)?);
        }
        // Without /proc, or on a file system without links, a file cannot be given a name afterwards.
        let mut copy = Self::named(folder, self.mode)?;
        copy.file.set_permissions(self.file.metadata()?.permissions())?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut copy.file)?;
        copy.replace(folder, path)
    }
}

fn names() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX);
    builder
}

/// Removes the temporary files that killed writers have left in a folder.
fn remove_abandoned(folder: &Path) {
    let is_temporary = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    let is_abandoned = |entry: &fs::DirEntry| -> io::Result<bool> {
        let (file, metadata) = (File::open(entry.path())?, entry.metadata()?);
        let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
        Ok((is_old || (cfg!(unix) && metadata.len() > 0)) && file.try_lock().is_ok())
    };
    for entry in folder.read_dir().into_iter().flatten().flatten().filter(is_temporary) {
        if is_abandoned(&entry).unwrap_or(false) {
            drop(fs::remove_file(entry.path()));
        }
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};

    pub(super) fn create(folder: &Path, mode: u32) -> io::Result<File> {
        File::options().read(true).write(true).mode(mode).custom_flags(OFlag::O_TMPFILE.bits()).open(folder)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        let open = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(nix::unistd::linkat(AT_FDCWD, open.as_str(), AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub(super) fn create(_: &Path, _: u32) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
