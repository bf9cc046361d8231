//! A connection to a local or remote server, which listing and relaying use as lines in both directions.

use std::io::{self};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use rugstop_contract::Invocation;

use crate::Upstream;
use crate::bridge::Bridge;
use crate::process::ServerProcess;
use crate::streams::{Output, Streams};

/// A server that is ready to be started or connected to.
#[derive(Clone)]
#[non_exhaustive]
pub struct Endpoint {
    pub invocation: Invocation,
    /// For a remote server.
    pub upstream: Option<Arc<Upstream>>,
}

impl Endpoint {
    /// Only the engine's `launch::start` may call this, since it checks the launch first.
    pub fn new(invocation: Invocation, upstream: Option<Arc<Upstream>>) -> Self {
        Self { invocation, upstream }
    }
}

/// An open connection: a child process, or a bridge to a remote server.
pub(crate) enum Transport {
    Local(ServerProcess),
    Remote(Arc<Bridge>),
}

impl Transport {
    pub(crate) fn open(endpoint: &Endpoint, stderr: Stdio) -> io::Result<(Self, Streams)> {
        if let Some(upstream) = &endpoint.upstream {
            let (bridge, input, output) = Bridge::start(upstream)?;
            let streams = Streams { input: Box::new(input), pipe: None, output: Output::Bridge(output), stderr: None };
            return Ok((Self::Remote(bridge), streams));
        }
        let (server, streams) = ServerProcess::start(&endpoint.invocation, stderr)?;
        Ok((Self::Local(server), streams))
    }

    pub(crate) fn process(&mut self) -> Option<&mut ServerProcess> {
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
        match self {
            Self::Local(server) => server.end(),
            Self::Remote(bridge) => {
                bridge.close();
                None
            }
        }
    }
}
