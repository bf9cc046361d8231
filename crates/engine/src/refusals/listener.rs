//! The socket on which a sandbox's supervisor reports what it has refused.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rugstop_guard::Mention;
use rugstop_sandbox::{Report, Spec};
use rugstop_store::Project;

use super::unheard;

/// Sends a line back to the supervisor. Until it is used or dropped, the server waits.
pub(crate) type Reply = Box<dyn FnOnce(&str) + Send>;

/// Takes reports, one at a time, until it is dropped.
pub(crate) struct Listener {
    address: Address,
    /// The socket's file. It has no name, so a guard that is killed leaves nothing behind.
    _file: File,
}

/// Where a [`Listener`] is.
#[derive(Clone)]
pub(crate) struct Address {
    /// A link in `/proc`, which a confined server cannot follow.
    path: PathBuf,
    /// That of the sandbox which reports here. A server that is not confined has none.
    spec: Arc<OnceLock<Spec>>,
}

impl Address {
    /// Has the sandbox report here.
    pub(crate) fn attach(&self, spec: &mut Spec) {
        spec.report = Some(self.path.clone());
        self.spec.get_or_init(|| spec.clone());
    }

    /// What the sandbox would report if the server used this path.
    pub(crate) fn report_on(&self, mention: Mention, project: &Project) -> Option<Report> {
        unheard::report_on(self.spec.get()?, mention, project)
    }
}

impl Listener {
    pub(crate) fn address(&self) -> Address {
        self.address.clone()
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn start(_: impl FnMut(Report, Reply) + Send + 'static) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn start(mut handle: impl FnMut(Report, Reply) + Send + 'static) -> io::Result<Self> {
        use std::io::{BufRead, BufReader, Read, Write};
        use std::os::fd::AsRawFd;
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        use std::os::unix::net::UnixListener;

        const MAX_LINE: u64 = 64 << 10;
        let bind = |parent: PathBuf| -> io::Result<_> {
            let private = std::fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("rugstop-").permissions(private).tempdir_in(parent)?;
            let path = folder.path().join("reports");
            Ok((UnixListener::bind(&path)?, File::options().read(true).custom_flags(libc::O_PATH).open(&path)?))
        };
        // A socket's path may have only about 100 bytes.
        let (socket, file) = bind(std::env::temp_dir()).or_else(|_| bind("/tmp".into()))?;
        let path = std::fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.as_raw_fd()));
        let serve = move || {
            while let Ok((mut stream, _)) = socket.accept() {
                let mut line = String::new();
                drop(stream.set_read_timeout(Some(std::time::Duration::from_secs(1))));
                drop(BufReader::new((&stream).take(MAX_LINE)).read_line(&mut line));
                if line == "\n" {
                    return;
                } else if let Ok(report) = serde_json::from_str(&line) {
                    handle(report, Box::new(move |answer| drop(stream.write_all(format!("{answer}\n").as_bytes()))));
                }
            }
        };
        std::thread::Builder::new().stack_size(rugstop_wire::STACK_BYTES).spawn(serve)?;
        Ok(Self { address: Address { path, spec: Arc::default() }, _file: file })
    }
}

#[cfg(target_os = "linux")]
impl Drop for Listener {
    /// An empty line ends the thread.
    fn drop(&mut self) {
        if let Ok(mut stream) = std::os::unix::net::UnixStream::connect(&self.address.path) {
            drop(io::Write::write_all(&mut stream, b"\n"));
        }
    }
}
