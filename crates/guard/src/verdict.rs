//! What happens to a line, and to each message in it.

use std::borrow::Cow;

use serde_json::Value;

use crate::Side;
use crate::message::{Message, to_line};

/// What a transport must do after the guard has judged a line.
#[must_use]
#[derive(Debug, Default)]
pub struct Verdict {
    pub action: LineAction,
    /// Whole lines, to be sent after the one that was judged.
    pub to_client: Vec<Vec<u8>>,
    pub to_server: Vec<Vec<u8>>,
}

/// What happens to the line that was judged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LineAction {
    /// It is forwarded, byte for byte.
    Pass,
    #[default]
    Stop,
    /// It is not part of the protocol, and belongs in the server's log.
    Divert,
}

/// What happens to one message, if the guard enforces.
#[must_use]
pub(crate) enum Step {
    Pass,
    Replace(Vec<u8>),
    Stop,
    /// Stopped even in observe mode, as by the kill switch or by a guard that fails closed.
    ForceStop,
    /// Replaced even in observe mode, as when the vault has changed it.
    ForceReplace(Vec<u8>),
}

impl Verdict {
    /// The lines for the receiver of what `sender` sends.
    pub(crate) fn forwarded_from(&mut self, sender: Side) -> &mut Vec<Vec<u8>> {
        if sender == Side::Client { &mut self.to_server } else { &mut self.to_client }
    }
}

impl Step {
    /// Sends `allowed`, in the original bytes if they say the same.
    pub(crate) fn replace_if_different(allowed: &Value, original: &Message) -> Self {
        if *allowed == original.body { Self::Pass } else { Self::Replace(to_line(allowed)) }
    }

    pub(crate) fn is_forced(&self) -> bool {
        matches!(self, Self::ForceStop | Self::ForceReplace(_))
    }

    /// The line to forward, if any.
    pub(crate) fn into_line(self, original: Cow<[u8]>) -> Option<Vec<u8>> {
        match self {
            Self::Pass => Some(original.into_owned()),
            Self::Replace(line) | Self::ForceReplace(line) => Some(line),
            Self::Stop | Self::ForceStop => None,
        }
    }
}
