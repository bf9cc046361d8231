//! Server-sent events of bounded size, with their ids, retry times and comments.

use hyper::body::{Buf, Bytes};
use reqwest::Response;
use rugstop_contract::rpc;

use super::body::BodyReader;
use super::{Cause, HttpError};

/// One server-sent event, or a comment.
#[derive(Clone, Default)]
pub(crate) struct Event {
    pub(crate) comment: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) retry: Option<u64>,
    /// As one line, with its line break.
    pub(crate) data: Option<Vec<u8>>,
}

/// Reads the events in the body of a response.
pub(crate) struct EventStream {
    body: BodyReader,
    limit: usize,
    unread: Bytes,
    line: Vec<u8>,
    is_after_return: bool,
    event: Option<Event>,
}

impl Event {
    pub(crate) fn message(line: Vec<u8>) -> Self {
        Self { name: Some("message".to_owned()), data: Some(line), ..Self::default() }
    }

    /// Takes the MCP message out of the event. An event without one, such as a bare id, is left as it is.
    pub(crate) fn take_message(&mut self) -> Option<Vec<u8>> {
        let is_message = self.name.as_deref().is_none_or(|name| name == "message" || name.is_empty());
        self.data.take_if(|data| is_message && !data.trim_ascii().is_empty())
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        let retry = self.retry.map(|retry| retry.to_string());
        let fields = [("", &self.comment), ("event", &self.name), ("id", &self.id), ("retry", &retry)];
        let mut bytes = Vec::with_capacity(64 + self.data.as_ref().map_or(0, Vec::len));
        let fields = fields.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?.as_bytes())));
        for (name, value) in fields.chain(self.data.as_ref().map(|data| ("data", data.trim_ascii_end()))) {
            for part in [name.as_bytes(), b": ", value, b"\n"] {
                bytes.extend_from_slice(part);
            }
        }
        bytes.push(b'\n');
        bytes.into()
    }
}

impl EventStream {
    pub(crate) fn new(response: Response, limit: usize) -> Self {
        Self {
            body: BodyReader::new(response),
            limit,
            unread: Bytes::new(),
            line: Vec::new(),
            is_after_return: false,
            event: None,
        }
    }

    /// The next event. One that the end of the stream cuts short is dropped.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>, HttpError> {
        loop {
            if self.unread.is_empty() {
                let Some(chunk) = self.body.chunk().await? else { return Ok(None) };
                self.unread = chunk;
                continue;
            } else if std::mem::take(&mut self.is_after_return) && self.unread[0] == b'\n' {
                self.unread.advance(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', &self.unread);
            let piece = self.unread.split_to(end.unwrap_or(self.unread.len()));
            let held = self.event.as_ref().and_then(|event| event.data.as_ref()).map_or(0, Vec::len);
            if held + self.line.len() + piece.len() > self.limit + "data: ".len() {
                return Err(Cause::TooLarge(self.limit).into());
            }
            self.line.extend_from_slice(&piece);
            if end.is_some() {
                self.is_after_return = self.unread.get_u8() == b'\r';
                if let Some(event) = self.end_line() {
                    return Ok(Some(event));
                }
            }
        }
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            return self.event.take().map(|event| Event { data: event.data.map(rpc::line_of), ..event });
        }
        let (name, value) = memchr::memchr(b':', line).map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || Some(String::from_utf8_lossy(value).into_owned());
        if name.is_empty() {
            return Some(Event { comment: text(), ..Event::default() });
        }
        let event = self.event.get_or_insert_default();
        match (name, &mut event.data) {
            (b"data", Some(data)) => data.extend(b"\n".iter().chain(value)),
            (b"data", none) => *none = Some(value.to_vec()),
            (b"event", _) => event.name = text(),
            (b"id", _) => event.id = text(),
            (b"retry", _) => event.retry = text().and_then(|number| number.parse().ok()),
            _ => {}
        }
        None
    }
}
