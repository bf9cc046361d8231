//! Decoded messages, with what the guard notes on them and its words for those that it refuses.

use std::borrow::Cow;
use std::fmt;

pub use rugstop_contract::rpc::Side;
use rugstop_contract::rpc::{self, Kind};
use rugstop_contract::{Digest, Limits, json};
use serde::Serialize;
use serde_json::Value;

use crate::{Outline, Reason};

/// A string or a number. `1` and `"1"` are two ids.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Id(Value);

impl Id {
    pub(crate) fn of(value: &Value) -> Option<Self> {
        (value.is_string() || value.is_number()).then(|| Self(value.clone()))
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.0 == text
    }

    pub(crate) fn starts_with(&self, prefix: &str) -> bool {
        self.0.as_str().is_some_and(|text| text.starts_with(prefix))
    }

    pub(crate) fn number(number: u64) -> Self {
        Self(number.into())
    }
}

/// Why a message is not passed on. It holds none of the message's text.
#[derive(Clone, Debug, PartialEq)]
pub enum MessageError {
    Syntax,
    DuplicateKey,
    TooDeep(usize),
    TooLong(usize),
    TooManyValues(usize),
    Ambiguous,
    WithoutId,
    IdInUse,
    Unasked,
    Malformed,
    /// A server without pins may say nothing.
    Unpinned,
    TooMany,
}

impl fmt::Display for MessageError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limits = "under [limits] in rugstop.toml";
        match self {
            Self::Syntax => out.write_str("it is not valid JSON"),
            Self::DuplicateKey => out.write_str("it repeats a key"),
            Self::TooDeep(levels) => write!(out, "it is nested deeper than {levels} levels (`nesting` {limits})"),
            Self::TooLong(mib) => write!(out, "it is larger than {mib} MiB (`message-mib` {limits})"),
            Self::TooManyValues(most) => write!(out, "it has {}", json::Problem::TooManyValues(*most)),
            Self::Ambiguous => out.write_str("it could be read in more than one way"),
            Self::WithoutId => out.write_str("it is a request without an id"),
            Self::IdInUse => out.write_str("its id belongs to a request that is still open"),
            Self::Unasked => out.write_str("it answers no open request"),
            Self::Malformed => out.write_str("it does not have the form that the protocol gives it"),
            Self::Unpinned => out.write_str("the server is not approved"),
            Self::TooMany => write!(out, "it passes the limit on items (`list-items` {limits})"),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Shape {
    Request(Id),
    Notification,
    Reply(Id),
}

pub(crate) struct Message<'a> {
    /// One line, with its line break.
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) body: Value,
    pub(crate) shape: Shape,
    /// Its bytes are no longer those that came in, which must not go on in any mode.
    pub(crate) is_rewritten: bool,
    pub(crate) resumed: Resumed,
}

/// What has happened to a message before, if it is judged a second time.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Resumed {
    #[default]
    Fresh,
    /// With a digest of the question that was answered.
    Approved(Digest),
    Refused(Reason),
    /// The client could not put the question after all.
    Unasked,
    /// It was approved, and the server then wanted input.
    Continuing,
}

pub(crate) struct Unreadable {
    pub(crate) id: Option<Id>,
    pub(crate) has_method: bool,
    pub(crate) flaw: MessageError,
}

/// What one line holds. Reading needs no state, so it happens outside the guard's lock.
pub struct ParsedLine<'a> {
    pub(crate) from: Side,
    /// Empty for a line outside the protocol, and longer than one for a batch.
    pub(crate) messages: Vec<Result<Message<'a>, Unreadable>>,
    /// The line may go on as it is, if all its messages may.
    pub(crate) is_clean: bool,
}

impl<'a> ParsedLine<'a> {
    pub fn line(from: Side, line: &'a [u8], limits: &Limits) -> Self {
        let rpc::Decoded { messages, is_clean } = rpc::decode(from, line, limits);
        Self { from, messages: messages.into_iter().map(|message| Message::of(message?)).collect(), is_clean }
    }

    /// The id of the request that the line answers, whether the answer can be used or not.
    pub fn answered(&self) -> Option<&Value> {
        match self.messages.first()? {
            Ok(Message { shape: Shape::Reply(id), .. }) | Err(Unreadable { id: Some(id), has_method: false, .. }) => {
                Some(&id.0)
            }
            _ => None,
        }
    }

    /// The message, if the line holds just one that can be read.
    pub fn sole(&self) -> Option<&Value> {
        if let [Ok(message)] = &self.messages[..] { Some(&message.body) } else { None }
    }

    pub fn has_request(&self) -> bool {
        self.messages.iter().flatten().any(|message| matches!(message.shape, Shape::Request(_)))
    }

    /// A line past the size limit, of which only the outline was read.
    pub fn too_long(from: Side, outline: Outline, limits: &Limits) -> Self {
        let unreadable = outline.refused(rpc::Error::TooLong(limits.message_mib()));
        Self { from, messages: vec![Err(unreadable.into())], is_clean: true }
    }
}

impl From<rpc::Unreadable> for Unreadable {
    fn from(rpc::Unreadable { id, has_method, error }: rpc::Unreadable) -> Self {
        let flaw = match error {
            rpc::Error::Json(json::Problem::DuplicateKey(_)) => MessageError::DuplicateKey,
            rpc::Error::Json(json::Problem::TooDeep(levels)) => MessageError::TooDeep(levels),
            rpc::Error::Json(json::Problem::TooManyValues(most)) => MessageError::TooManyValues(most),
            rpc::Error::Json(json::Problem::Syntax(_) | json::Problem::NumberOutOfRange) => MessageError::Syntax,
            rpc::Error::TooLong(mib) => MessageError::TooLong(mib),
            rpc::Error::TooMany(_) => MessageError::TooMany,
            rpc::Error::Ambiguous => MessageError::Ambiguous,
            rpc::Error::Malformed => MessageError::Malformed,
        };
        Self { id: id.map(Id), has_method, flaw }
    }
}

impl<'a> Message<'a> {
    fn of(rpc::Message { bytes, body, kind }: rpc::Message<'a>) -> Result<Self, Unreadable> {
        let shape = match kind {
            Kind::Request(id) => Shape::Request(Id(id)),
            Kind::Notification => Shape::Notification,
            Kind::Reply(Some(id)) => Shape::Reply(Id(id)),
            Kind::Reply(None) => return Err(Unreadable { id: None, has_method: false, flaw: MessageError::Unasked }),
        };
        Ok(Self { bytes, body, shape, is_rewritten: false, resumed: Resumed::Fresh })
    }

    pub(crate) fn method(&self) -> &str {
        self.body["method"].as_str().unwrap_or_default()
    }

    pub(crate) fn params(&self) -> &Value {
        &self.body["params"]
    }

    /// Moves the message out, to be kept beyond its line.
    pub(crate) fn take(&mut self) -> Message<'static> {
        let bytes = std::mem::take(&mut self.bytes).into_owned().into();
        Message {
            bytes,
            body: self.body.take(),
            shape: self.shape.clone(),
            is_rewritten: std::mem::take(&mut self.is_rewritten),
            resumed: self.resumed,
        }
    }
}
