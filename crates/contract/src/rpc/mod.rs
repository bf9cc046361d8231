//! The one decoder of JSON-RPC, for listings, guards and transports alike. It refuses whatever a client or a server
//! could take for something else.

mod framing;
mod outline;
mod routing;

use std::borrow::Cow;

pub use framing::{is_batch, line_of, split};
pub use outline::Outline;
pub use routing::{id_at, replace, reply_id, request_id};
use serde::Serialize;
use serde_json::Value;

use crate::{Limits, case, json};

const MEMBERS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Client,
    Server,
}

/// What one line holds.
pub struct Decoded<'a> {
    /// Empty for a line outside the protocol, and longer than one for a batch.
    pub messages: Vec<Result<Message<'a>, Unreadable>>,
    /// The line needed no repair, so it can be forwarded unchanged if all its messages are allowed.
    pub is_clean: bool,
}

/// A message that can be read in one way only.
pub struct Message<'a> {
    /// One line, with its line break.
    pub bytes: Cow<'a, [u8]>,
    pub body: Value,
    pub kind: Kind,
}

/// What a message is. An id is a string or a number, and `1` and `"1"` are two ids.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Request(Value),
    Notification,
    /// Without an id where its sender could not read the request's.
    Reply(Option<Value>),
}

/// A refused message, with its id if that could be found, so that the peer that waits for it can get an error.
#[derive(Debug)]
pub struct Unreadable {
    pub id: Option<Value>,
    pub has_method: bool,
    pub error: Error,
}

/// Why a message is refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Json(json::Problem),
    #[error("larger than the limit of {0} MiB (`message-mib` under [limits] in rugstop.toml)")]
    TooLong(usize),
    #[error("a batch of more messages than the limit of {0} (`list-items` under [limits] in rugstop.toml)")]
    TooMany(usize),
    #[error("it could be read in more than one way")]
    Ambiguous,
    #[error("it does not have the form that the protocol gives it")]
    Malformed,
}

/// Reads one line. Whatever a client writes is meant as a message, whereas a server may print banners and logs.
pub fn decode<'a>(from: Side, line: &'a [u8], limits: &Limits) -> Decoded<'a> {
    let line = framing::repaired(line);
    let is_clean = matches!(line, Cow::Borrowed(_));
    let max_weight = if from == Side::Server { limits.values() } else { usize::MAX };
    let messages = match framing::members(from, &line, limits) {
        Ok(Some(members)) => decode_batch(from, members, limits.nesting, max_weight),
        Ok(None) => Vec::from_iter(decode_one(from, line, limits.nesting, max_weight)),
        Err(error) if json::is_meant_as_message(&line) => vec![Err(Outline::default().refused(error))],
        Err(_) => Vec::new(),
    };
    Decoded { messages, is_clean }
}

/// All members together have the limit on values of one message.
fn decode_batch(
    from: Side,
    members: Vec<Vec<u8>>,
    max_nesting: usize,
    max_weight: usize,
) -> Vec<Result<Message<'static>, Unreadable>> {
    let (mut decoded, mut weight_left) = (Vec::with_capacity(members.len()), max_weight);
    for member in members {
        let mut message = decode_one(from, member.into(), max_nesting, weight_left);
        match &mut message {
            Some(Ok(message)) => weight_left = weight_left.saturating_sub(json::weight(&message.body, 0)),
            Some(Err(Unreadable { error: Error::Json(json::Problem::TooManyValues(most)), .. })) => *most = max_weight,
            _ => {}
        }
        decoded.push(message);
    }
    if decoded.iter().all(Option::is_none) {
        return Vec::new();
    }
    // A member that is not a message counts as malformed, so that the batch is not forwarded unchanged.
    decoded.into_iter().map(|message| message.unwrap_or(Err(Outline::default().refused(Error::Malformed)))).collect()
}

/// `None` for a line outside the protocol.
fn decode_one(
    from: Side,
    bytes: Cow<'_, [u8]>,
    max_nesting: usize,
    max_weight: usize,
) -> Option<Result<Message<'_>, Unreadable>> {
    match json::parse_up_to(&bytes, max_nesting, max_weight) {
        Ok(body) if from == Side::Client || is_servers_message(&body) => Some(Message::of(bytes, body)),
        Ok(_) => None,
        Err(_) if bytes.trim_ascii().is_empty() => None,
        Err(error) => {
            let outline = Outline::of(&bytes);
            let is_addressed = outline.id.is_some() && bytes.trim_ascii_start().starts_with(b"{");
            let is_message = from == Side::Client
                || json::is_meant_as_message(&bytes)
                || (is_addressed && memchr::memmem::find(&bytes, b"\"jsonrpc\"").is_some());
            is_message.then(|| Err(outline.refused(Error::Json(error.problem))))
        }
    }
}

/// Some servers leave `jsonrpc` out of their replies. A line of a JSON log has more members than those.
fn is_servers_message(value: &Value) -> bool {
    let is_bare_reply = value.as_object().is_some_and(|members| members.len() == 2 && members.contains_key("id"))
        && (value["result"].is_object() || value["error"].is_object());
    is_bare_reply || value.get("jsonrpc").is_some()
}

fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

impl Decoded<'_> {
    /// The id of the request that the line answers, whether the answer can be used or not.
    pub fn answered(&self) -> Option<&Value> {
        match self.messages.first()? {
            Ok(Message { kind: Kind::Reply(id), .. }) | Err(Unreadable { id, has_method: false, .. }) => id.as_ref(),
            _ => None,
        }
    }

    /// The message, if the line holds just one that can be read.
    pub fn sole(&self) -> Option<&Value> {
        if let [Ok(message)] = &self.messages[..] { Some(&message.body) } else { None }
    }
}

impl<'a> Message<'a> {
    fn of(bytes: Cow<'a, [u8]>, body: Value) -> Result<Self, Unreadable> {
        let [written_id, method, result, error] = ["id", "method", "result", "error"].map(|member| body.get(member));
        let (id, is_reply) = (written_id.filter(|id| is_id(id)).cloned(), result.or(error).is_some());
        let has_both = [result, error].iter().all(|member| member.is_some_and(|member| !member.is_null()));
        let kind = match (method.is_some_and(Value::is_string), is_reply, &id) {
            _ if has_both || case::has_twin_of(&body, &MEMBERS) => Err(Error::Ambiguous),
            (_, true, _) if method.is_some() => Err(Error::Ambiguous),
            (true, _, Some(id)) => Ok(Kind::Request(id.clone())),
            (true, _, None) if written_id.is_none_or(Value::is_null) => Ok(Kind::Notification),
            (false, true, id) => Ok(Kind::Reply(id.clone())),
            _ => Err(Error::Malformed),
        };
        let has_method = method.is_some() && !is_reply;
        kind.map(|kind| Self { bytes, body, kind }).map_err(|error| Unreadable { id, has_method, error })
    }
}
