//! Finds a revision that the server speaks, and completes the handshake in it.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rugstop_contract::{Capture, Revision, SKILLS_EXTENSION, meta};
use serde_json::{Map, Value, json};

use super::Failure;
use super::session::Session;

/// How long a handshake may be read and left unanswered before the next revision is tried beside it.
const SILENCE: Duration = Duration::from_secs(2);

/// Tries one revision after another, until the server accepts one.
pub(super) struct Handshake {
    untried: VecDeque<Revision>,
    unanswered: BTreeMap<u64, Revision>,
    /// A handshake that was still unanswered when the next was sent. It may only have been slow.
    overtaken: Option<Revision>,
    outcome: Outcome,
}

#[derive(PartialEq)]
enum Outcome {
    Failed,
    Ended,
    Open(Revision),
}

impl Handshake {
    pub(super) fn new(untried: VecDeque<Revision>) -> Self {
        Self { untried, unanswered: BTreeMap::new(), overtaken: None, outcome: Outcome::Failed }
    }

    pub(super) fn run(&mut self, session: &mut Session) -> Result<Capture, Failure> {
        let mut refusal = None;
        let mut quiet_since = Instant::now();
        loop {
            if !session.has_read_its_input() {
                quiet_since = Instant::now();
            }
            let is_ignored = quiet_since.elapsed() > SILENCE && (self.overtaken.is_none() || refusal.is_some());
            if self.unanswered.is_empty() || is_ignored {
                match self.untried.pop_front() {
                    Some(revision) => {
                        self.overtaken = self.overtaken.or(self.unanswered.values().next().copied());
                        self.unanswered.insert(send_handshake(session, revision), revision);
                        quiet_since = Instant::now();
                    }
                    None if self.unanswered.is_empty() => {
                        return Err(refusal.unwrap_or(Failure::Malformed("initialize")));
                    }
                    None => {}
                }
            }
            let reply = match session.poll() {
                Ok(Some(reply)) => reply,
                Ok(None) => continue,
                Err(failure) => {
                    if matches!(failure, Failure::Ended(_)) {
                        self.outcome = Outcome::Ended;
                    }
                    return Err(refusal.filter(|_| !matches!(failure, Failure::Remote(_))).unwrap_or(failure));
                }
            };
            let Some(revision) = self.unanswered.remove(&reply.id) else { continue };
            match reply.result.and_then(|result| accept(session, revision, result)) {
                Ok(capture) => {
                    self.outcome = Outcome::Open(revision);
                    return Ok(capture);
                }
                // "Method not found" only says that the server wants the other kind of handshake.
                Err(failure) if matches!(refusal, None | Some(Failure::Refused { code: Some(-32601), .. })) => {
                    refusal = Some(failure);
                }
                Err(_) => {}
            }
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.outcome, Outcome::Open(_))
    }

    /// After a failure: the handshake for a fresh process, if the earlier attempts may have been the cause.
    pub(super) fn retry(self) -> Option<Self> {
        let untried = match (self.outcome, self.overtaken) {
            (Outcome::Open(revision), Some(_)) | (Outcome::Ended, Some(revision)) => [revision].into(),
            (Outcome::Ended, None) => self.untried,
            _ => return None,
        };
        (!untried.is_empty()).then(|| Self::new(untried))
    }
}

/// Everything that a client of this revision can do, since servers hide tools from those that cannot.
fn capabilities(revision: Revision) -> Value {
    let mut all = json!({ "roots": { "listChanged": true }, "sampling": {} });
    if revision >= Revision::Jun2025 {
        all["elicitation"] = json!({});
    }
    if revision >= Revision::Nov2025 {
        all["sampling"] = json!({ "context": {}, "tools": {} });
        all["elicitation"] = json!({ "form": {}, "url": {} });
        all["extensions"] = json!({ "io.modelcontextprotocol/ui": { "mimeTypes": ["text/html;profile=mcp-app"] } });
        all["extensions"][SKILLS_EXTENSION] = json!({});
    }
    if revision == Revision::Nov2025 {
        let requests = json!({ "sampling": { "createMessage": {} }, "elicitation": { "create": {} } });
        all["tasks"] = json!({ "list": {}, "cancel": {}, "requests": requests });
    }
    if revision.is_modern() {
        all["roots"] = json!({});
        all["extensions"]["io.modelcontextprotocol/tasks"] = json!({});
    }
    all
}

fn client_info(session: &Session) -> Value {
    let (name, version) = session.options.client.map_or(("rugstop", env!("CARGO_PKG_VERSION")), |name| (name, "1.0.0"));
    json!({ "name": name, "version": version })
}

fn request_meta(session: &Session, revision: Revision) -> Value {
    json!({
        meta::PROTOCOL_VERSION: revision.as_str(),
        meta::CLIENT_CAPABILITIES: capabilities(revision),
        meta::CLIENT_INFO: client_info(session),
    })
}

fn send_handshake(session: &mut Session, revision: Revision) -> u64 {
    if revision.is_modern() {
        return session.request("server/discover", json!({ "_meta": request_meta(session, revision) }));
    }
    let params = json!({ "protocolVersion": revision.as_str(), "capabilities": capabilities(revision), "clientInfo": client_info(session) });
    session.request("initialize", params)
}

fn accept(session: &mut Session, revision: Revision, result: Map<String, Value>) -> Result<Capture, Failure> {
    if revision.is_modern() {
        let supported = result.get("supportedVersions").and_then(Value::as_array);
        if !supported.is_some_and(|versions| versions.iter().any(|version| version == revision.as_str())) {
            return Err(Failure::Malformed("server/discover"));
        }
        session.meta = Some(request_meta(session, revision));
        return Ok(Capture::discovered(result, revision.as_str()));
    }
    if !result.get("protocolVersion").is_some_and(Value::is_string) {
        return Err(Failure::Malformed("initialize"));
    }
    session.send(json!({ "method": "notifications/initialized" }));
    Ok(Capture::initialized(result))
}
