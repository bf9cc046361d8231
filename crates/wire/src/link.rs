//! The way to one server, as lines in both directions. Listing and relaying need to know no more of it.

use std::io::{self, Write};
use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::sync::Arc;

use rugstop_contract::Invocation;
use tokio::sync::mpsc::Receiver;

use crate::Upstream;
use crate::bridge::{Bridge, Incoming};
use crate::process::Server;

#[derive(Clone)]
#[non_exhaustive]
pub struct Endpoint {
    pub invocation: Invocation,
    /// For a remote server.
    pub upstream: Option<Arc<Upstream>>,
}

impl Endpoint {
    /// In the binary, only `approach` may call this, since it checks the launch first.
    pub fn new(invocation: Invocation, upstream: Option<Arc<Upstream>>) -> Self {
        Self { invocation, upstream }
    }
}

pub(crate) enum Link {
    Local(Server),
    Remote(Arc<Bridge>),
}

pub(crate) struct Ends {
    pub(crate) input: Box<dyn Write + Send>,
    /// To see whether a local server reads its input. Until it is dropped, that stays open.
    pub(crate) pipe: Option<Arc<ChildStdin>>,
    pub(crate) output: Output,
    pub(crate) errors: Option<ChildStderr>,
}

pub(crate) enum Output {
    Pipe(ChildStdout),
    Bridge(Receiver<Incoming>),
}

struct SharedStdin(Arc<ChildStdin>);

impl Write for SharedStdin {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Link {
    pub(crate) fn open(endpoint: &Endpoint, errors: Stdio) -> io::Result<(Self, Ends)> {
        if let Some(upstream) = &endpoint.upstream {
            let (bridge, input, output) = Bridge::start(upstream)?;
            return Ok((
                Self::Remote(bridge),
                Ends { input: Box::new(input), pipe: None, output: Output::Bridge(output), errors: None },
            ));
        }
        let (server, pipes) = Server::start(&endpoint.invocation, errors)?;
        let pipe = Arc::new(pipes.input);
        let input = Box::new(SharedStdin(pipe.clone()));
        Ok((
            Self::Local(server),
            Ends { input, pipe: Some(pipe), output: Output::Pipe(pipes.output), errors: pipes.errors },
        ))
    }

    pub(crate) fn process(&mut self) -> Option<&mut Server> {
        if let Self::Local(server) = self { Some(server) } else { None }
    }

    pub(crate) fn is_running(&mut self) -> bool {
        match self {
            Self::Local(server) => server.status().is_none(),
            Self::Remote(bridge) => !bridge.is_done(),
        }
    }

    /// Ends the process tree or the session. Only a process has a status.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        if let Self::Remote(bridge) = self {
            bridge.close();
        }
        self.process()?.end()
    }
}
