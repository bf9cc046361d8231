//! The ends of a connection to a server, whether it is local or remote.

use std::io::Write;
use std::process::{ChildStderr, ChildStdin, ChildStdout};
use std::sync::Arc;

use tokio::sync::mpsc::Receiver;

use crate::bridge::Incoming;

/// The streams that carry a server's input, output and log.
pub(crate) struct Streams {
    pub(crate) input: Box<dyn Write + Send>,
    /// Shows whether a local server reads its input. The server's stdin stays open until this is dropped.
    pub(crate) pipe: Option<Arc<ChildStdin>>,
    pub(crate) output: Output,
    pub(crate) stderr: Option<ChildStderr>,
}

/// Where a server's messages are read from.
pub(crate) enum Output {
    Pipe(ChildStdout),
    Bridge(Receiver<Incoming>),
}
