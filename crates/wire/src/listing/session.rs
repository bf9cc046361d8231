//! JSON-RPC with one server, for as long as a listing takes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::{ChildStdin, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use rugstop_contract::rpc::{self, Kind, Outline, Side, Unreadable};
use rugstop_contract::{Limits, json};
use serde_json::{Map, Value, json};

use super::recent_output::RecentOutput;
use super::{Failure, ListingOptions};
use crate::bridge::Incoming;
use crate::http::{Cause, HttpError};
use crate::lines::{Line, Lines};
use crate::streams::{Output, Streams};
use crate::transport::{Endpoint, Transport};

const TICK: Duration = Duration::from_millis(100);
/// How long a server gets to end by itself once its input has closed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(250);

enum Received {
    /// With its length in bytes.
    Message(Kind, Value, usize),
    Unreadable(Unreadable),
    /// This request of ours failed on the way.
    Lost(Value, HttpError),
    Failed(Failure),
}

/// The server's reply to one request.
pub(super) struct Reply {
    pub(super) id: u64,
    pub(super) result: Result<Map<String, Value>, Failure>,
    pub(super) bytes: usize,
}

/// A client of one server, which sends requests and waits for their replies.
pub(super) struct Session<'a> {
    pub(super) options: &'a ListingOptions,
    server: Transport,
    input: Option<Arc<ChildStdin>>,
    outgoing: SyncSender<Vec<u8>>,
    incoming: Receiver<Received>,
    stderr: RecentOutput,
    stderr_closed: Receiver<()>,
    stray_stdout: RecentOutput,
    started: Instant,
    last_id: u64,
    unanswered: BTreeMap<u64, &'static str>,
    /// Added to every request, in the stateless revision.
    pub(super) meta: Option<Value>,
    pub(super) lists_changed: bool,
    pub(super) follows_empty_cursor: bool,
    /// The server asked for sampling or an answer, and got none.
    pub(super) has_refused_request: bool,
}

impl<'a> Session<'a> {
    pub(super) fn start(endpoint: &Endpoint, options: &'a ListingOptions) -> io::Result<Self> {
        let (server, Streams { input: mut writer, pipe: input, output, stderr: stderr_pipe }) =
            Transport::open(endpoint, Stdio::piped())?;
        let (stderr, stray_stdout) = (RecentOutput::default(), RecentOutput::default());

        // Each pipe has a thread, so that a server that stops reading or never stops writing blocks nothing.
        let (outgoing, queue) = mpsc::sync_channel::<Vec<u8>>(256);
        thread::Builder::new().spawn(move || queue.iter().try_for_each(|line| writer.write_all(&line)))?;
        let (messages, incoming) = mpsc::sync_channel(0);
        let reader = Reader { limits: options.limits, stray_stdout: stray_stdout.clone(), messages };
        thread::Builder::new().spawn(move || reader.run(output))?;
        let (closing, stderr_closed) = mpsc::channel();
        let mut kept = stderr.clone();
        thread::Builder::new().spawn(move || {
            if let Some(mut pipe) = stderr_pipe {
                drop(io::copy(&mut pipe, &mut kept));
            }
            closing.send(())
        })?;

        Ok(Self {
            options,
            server,
            input,
            outgoing,
            incoming,
            stderr,
            stderr_closed,
            stray_stdout,
            started: Instant::now(),
            last_id: 0,
            unanswered: BTreeMap::new(),
            meta: None,
            lists_changed: false,
            follows_empty_cursor: true,
            has_refused_request: false,
        })
    }

    /// Restarts the timeout for a further piece of work.
    pub(super) fn restart_timeout(&mut self) {
        (self.started, self.has_refused_request) = (Instant::now(), false);
    }

    pub(super) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let mut line = json::compact(&message);
        line.push(b'\n');
        // A full queue means a server that does not read, which the timeout deals with.
        drop(self.outgoing.try_send(line));
    }

    pub(super) fn request(&mut self, method: &'static str, mut params: Value) -> u64 {
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        self.last_id += 1;
        self.unanswered.insert(self.last_id, method);
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Sends a request, and waits for its reply alone.
    pub(super) fn call(&mut self, method: &'static str, params: Value, timeout: Duration) -> Result<Reply, Failure> {
        self.unanswered.clear();
        self.request(method, params);
        let asked = Instant::now();
        while asked.elapsed() < timeout {
            if let Some(reply) = self.poll()? {
                return Ok(reply);
            }
        }
        Err(Failure::TimedOut { method: method.to_owned(), timeout })
    }

    /// The next reply to one of our requests, if it comes within a moment.
    pub(super) fn poll(&mut self) -> Result<Option<Reply>, Failure> {
        if self.started.elapsed() >= self.options.timeout {
            let method = self.unanswered.values().next().copied().unwrap_or_default();
            return Err(Failure::TimedOut { method: method.to_owned(), timeout: self.options.timeout });
        }
        // Once the server has exited, one of its children may still hold the pipe open.
        let has_exited = !self.server.is_running();
        match self.incoming.recv_timeout(if has_exited { 10 * TICK } else { TICK }) {
            Ok(Received::Message(kind, message, bytes)) => Ok(self.receive(kind, message, bytes)),
            Ok(Received::Unreadable(unreadable)) => self.handle_unreadable(unreadable).map(|()| None),
            Ok(Received::Lost(id, error)) => self.handle_http_error(&id, error),
            Ok(Received::Failed(failure)) => Err(failure),
            Err(RecvTimeoutError::Timeout) if !has_exited => Ok(None),
            Err(_) => Err(Failure::Ended(self.server.process().and_then(|server| server.wait(EXIT_TIMEOUT)))),
        }
    }

    /// Handles a request that failed over HTTP. Some servers refuse a method or a handshake with a bare status.
    fn handle_http_error(&mut self, id: &Value, error: HttpError) -> Result<Option<Reply>, Failure> {
        let Some((id, method)) = id.as_u64().and_then(|id| self.unanswered.remove_entry(&id)) else { return Ok(None) };
        let is_refusal = matches!(error.cause, Cause::Status(400 | 404..=406 | 422 | 501) | Cause::Unanswered)
            || (matches!(error.cause, Cause::Status(500)) && method != "tools/list");
        if !is_refusal {
            return Err(Failure::Remote(error));
        }
        let refusal = Failure::Refused { method: method.to_owned(), code: None, message: error.to_string() };
        Ok(Some(Reply { id, result: Err(refusal), bytes: 0 }))
    }

    /// As for a guard, a message that cannot be read costs only the request that it belongs to.
    fn handle_unreadable(&mut self, Unreadable { id, has_method, error }: Unreadable) -> Result<(), Failure> {
        let is_awaited = id.as_ref().and_then(Value::as_u64).is_some_and(|id| self.unanswered.contains_key(&id));
        if (is_awaited && !has_method) || matches!(error, rpc::Error::TooMany(_)) {
            return Err(Failure::Unreadable(error));
        } else if let Some(id) = id.filter(|_| has_method) {
            self.send(json!({ "id": id, "error": { "code": -32600, "message": "rugstop cannot read this request" } }));
        }
        drop(writeln!(self.stray_stdout, "(a message that is refused: {error})"));
        Ok(())
    }

    fn answer_request(&mut self, id: &Value, method: &str) {
        match method {
            "ping" => self.send(json!({ "id": id, "result": {} })),
            "roots/list" => self.send(json!({ "id": id, "result": { "roots": [] } })),
            _ => {
                self.has_refused_request = true;
                self.send(json!({ "id": id, "error": { "code": -32601, "message": "rugstop only lists" } }));
            }
        }
    }

    fn receive(&mut self, kind: Kind, mut message: Value, bytes: usize) -> Option<Reply> {
        let method = message["method"].as_str().unwrap_or_default();
        let id = match kind {
            Kind::Notification => {
                self.lists_changed |= method.ends_with("/list_changed");
                return None;
            }
            Kind::Request(id) => {
                self.answer_request(&id, method);
                return None;
            }
            Kind::Reply(Some(id)) => id.as_u64()?,
            // A server that cannot parse a handshake does not know its id. Later, such an error may answer a notification.
            Kind::Reply(None) if message["error"]["code"].is_number() => {
                *self.unanswered.iter().find(|(_, method)| !method.ends_with("/list"))?.0
            }
            Kind::Reply(None) => return None,
        };
        let method = self.unanswered.remove(&id)?;
        let result = match (message["result"].take(), &message["error"]) {
            (Value::Object(result), Value::Null) => Ok(result),
            (Value::Null, error @ Value::Object(_)) => Err(Failure::Refused {
                method: method.to_owned(),
                code: error["code"].as_i64(),
                message: error["message"].as_str().unwrap_or_default().replace('\n', " "),
            }),
            _ => Err(Failure::Malformed(method)),
        };
        Some(Reply { id, result, bytes })
    }

    /// Tells a server that is still starting from one that has read a request and ignores it.
    pub(super) fn has_read_its_input(&self) -> bool {
        #[cfg(unix)]
        return self
            .input
            .as_ref()
            .is_some_and(|pipe| !rustix::io::ioctl_fionread(&**pipe).is_ok_and(|unread| unread > 0));
        #[cfg(not(unix))]
        self.input.is_some()
    }

    /// Ends the server and its children, and returns the last that it printed.
    pub(super) fn close(mut self) -> String {
        if let Some(process) = self.server.process() {
            process.note_tree();
        }
        drop((self.outgoing, self.input, self.incoming));
        if let Some(process) = self.server.process() {
            process.wait(EXIT_TIMEOUT);
        }
        self.server.end();
        _ = self.stderr_closed.recv_timeout(EXIT_TIMEOUT);
        self.stray_stdout.under_heading("on stdout, outside the protocol")
            + &self.stderr.under_heading("the end of its stderr")
    }
}

struct Reader {
    limits: Limits,
    stray_stdout: RecentOutput,
    messages: SyncSender<Received>,
}

impl Reader {
    fn run(mut self, output: Output) -> Option<()> {
        match output {
            Output::Pipe(pipe) => self.read_pipe(pipe),
            Output::Bridge(mut incoming) => loop {
                match incoming.blocking_recv()? {
                    Incoming::Line(line) => self.read(&line)?,
                    Incoming::Lost(id, error) => self.messages.send(Received::Lost(id, error)).ok()?,
                    Incoming::End => return None,
                }
            },
        }
    }

    fn read_pipe(&mut self, pipe: impl io::Read) -> Option<()> {
        let (mut lines, mut outline) = (Lines::new(pipe, self.limits.message_bytes), Outline::default());
        let mib = self.limits.message_mib();
        loop {
            match lines.next()? {
                Line::Complete(line) => self.read(line)?,
                Line::TooLong(piece) => {
                    outline.read(piece);
                    // It may be the reply that is awaited, and may never end.
                    if !outline.has_method() {
                        return self.messages.send(Received::Failed(Failure::TooLarge(mib))).ok();
                    } else if piece.ends_with(b"\n") {
                        let unreadable = std::mem::take(&mut outline).refused(rpc::Error::TooLong(mib));
                        self.messages.send(Received::Unreadable(unreadable)).ok()?;
                    }
                }
            }
        }
    }

    fn read(&mut self, line: &[u8]) -> Option<()> {
        let messages = rpc::decode(Side::Server, line, &self.limits).messages;
        if messages.is_empty() {
            return self.stray_stdout.write_all(line).ok();
        }
        messages.into_iter().try_for_each(|message| {
            let readable = |message: rpc::Message| Received::Message(message.kind, message.body, message.bytes.len());
            self.messages.send(message.map_or_else(Received::Unreadable, readable)).ok()
        })
    }
}
