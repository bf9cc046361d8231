//! Stands in for what only Unix has.

use std::io;
use std::process::ExitStatus;
use std::sync::mpsc::Sender;

use super::RelayEvent;
use crate::process::ServerProcess;

/// Without signals or parent ids, only the end of its input shows that the client has left.
pub(super) struct Client;

impl Client {
    pub(super) fn watch(_: &Sender<RelayEvent>) -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn is_gone(&self) -> bool {
        false
    }

    pub(super) fn has_closed(&self) -> bool {
        false
    }
}

pub(super) fn forward_signal(_: i32, _: Option<&mut ServerProcess>) -> bool {
    true
}

pub fn end_like(status: ExitStatus) -> u8 {
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}
