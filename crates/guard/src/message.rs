//! Reads a line as JSON-RPC, refusing whatever a client or a server could take for something else.

use std::borrow::Cow;
use std::fmt;

use rugstop_contract::{Digest, Limits, json};
use serde::Serialize;
use serde_json::Value;

use crate::{Outline, Reason, case};

const MEMBERS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Client,
    Server,
}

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
pub enum Flaw {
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

impl fmt::Display for Flaw {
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
    pub(crate) flaw: Flaw,
}

/// What one line holds. Reading needs no state, so it happens outside the guard's lock.
pub struct Heard<'a> {
    pub(crate) from: Side,
    /// Empty for a line outside the protocol, and longer than one for a batch.
    pub(crate) messages: Vec<Result<Message<'a>, Unreadable>>,
    /// The line may go on as it is, if all its messages may.
    pub(crate) is_clean: bool,
}

impl<'a> Heard<'a> {
    pub fn line(from: Side, line: &'a [u8], limits: &Limits) -> Self {
        let bytes = mended(line);
        let is_clean = matches!(bytes, Cow::Borrowed(_));
        let is_bare_reply = |value: &Value| {
            value.as_object().is_some_and(|members| members.len() == 2 && members.contains_key("id"))
                && (value["result"].is_object() || value["error"].is_object())
        };
        let is_message = |value: &Value| from == Side::Client || value.get("jsonrpc").is_some() || is_bare_reply(value);
        let parsed = match from {
            Side::Client => json::parse(&bytes, limits.nesting),
            Side::Server => json::parse_message(&bytes, limits),
        };
        let messages = match parsed {
            Ok(Value::Array(batch))
                if from == Side::Server && batch.len() > limits.list_items && batch.iter().any(is_message) =>
            {
                vec![Err(Unreadable::new(Outline::default(), Flaw::TooMany))]
            }
            Ok(Value::Array(batch)) if batch.iter().any(is_message) => {
                let lines = json::elements(&bytes, &[]).unwrap_or_default().into_iter();
                lines.zip(batch).map(|(line, body)| Message::read([line, b"\n"].concat().into(), body)).collect()
            }
            Ok(body) if is_message(&body) => vec![Message::read(bytes, body)],
            Ok(_) => Vec::new(),
            Err(_) if bytes.trim_ascii().is_empty() => Vec::new(),
            Err(error) => {
                let outline = Outline::of(&bytes);
                let is_addressed = outline.id.is_some() && bytes.trim_ascii_start().starts_with(b"{");
                let is_message = from == Side::Client
                    || json::is_meant_as_message(&bytes)
                    || (is_addressed && memchr::memmem::find(&bytes, b"\"jsonrpc\"").is_some());
                is_message.then(|| Err(Unreadable::new(outline, error.problem.into()))).into_iter().collect()
            }
        };
        Self { from, messages, is_clean }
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
        let unreadable = Unreadable::new(outline, Flaw::TooLong(limits.message_mib()));
        Self { from, messages: vec![Err(unreadable)], is_clean: true }
    }
}

/// Takes out what readers disagree on: a BOM, bytes that are not UTF-8, and a carriage return
/// inside the line, which is white space to JSON and the end of a message to Python.
fn mended(line: &[u8]) -> Cow<'_, [u8]> {
    if !line.starts_with("\u{feff}".as_bytes())
        && memchr::memchr(b'\r', line.trim_ascii_end()).is_none()
        && str::from_utf8(line).is_ok()
    {
        return line.into();
    }
    let text = String::from_utf8_lossy(line);
    // A tab, too, is white space between values and an error inside a string.
    (text.trim_start_matches('\u{feff}').trim_ascii_end().replace('\r', "\t") + "\n").into_bytes().into()
}

impl From<json::Problem> for Flaw {
    fn from(problem: json::Problem) -> Self {
        match problem {
            json::Problem::DuplicateKey(_) => Self::DuplicateKey,
            json::Problem::TooDeep(levels) => Self::TooDeep(levels),
            json::Problem::TooManyValues(most) => Self::TooManyValues(most),
            json::Problem::Syntax(_) | json::Problem::NumberOutOfRange => Self::Syntax,
        }
    }
}

impl Unreadable {
    fn new(outline: Outline, flaw: Flaw) -> Self {
        Self { id: outline.id, has_method: outline.has_method, flaw }
    }
}

impl<'a> Message<'a> {
    fn read(bytes: Cow<'a, [u8]>, body: Value) -> Result<Self, Unreadable> {
        let [written_id, method, result, error] = ["id", "method", "result", "error"].map(|member| body.get(member));
        let (id, is_reply) = (written_id.and_then(Id::of), result.or(error).is_some());
        let has_both = [result, error].iter().all(|member| member.is_some_and(|member| !member.is_null()));
        let shape = match (method.is_some_and(Value::is_string), is_reply, &id) {
            _ if has_both || case::has_twin_of(&body, &MEMBERS) => Err(Flaw::Ambiguous),
            (_, true, _) if method.is_some() => Err(Flaw::Ambiguous),
            (true, _, Some(id)) => Ok(Shape::Request(id.clone())),
            (true, _, None) if written_id.is_none_or(Value::is_null) => Ok(Shape::Notification),
            (false, true, Some(id)) => Ok(Shape::Reply(id.clone())),
            (false, true, None) => Err(Flaw::Unasked),
            _ => Err(Flaw::Malformed),
        };
        let has_method = method.is_some() && !is_reply;
        shape
            .map(|shape| Self { bytes, body, shape, is_rewritten: false, resumed: Resumed::Fresh })
            .map_err(|flaw| Unreadable { id, has_method, flaw })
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
