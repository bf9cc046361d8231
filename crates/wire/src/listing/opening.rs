//! Finds a revision that the server speaks, and greets it in that one.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rugstop_contract::{Capture, Revision, SKILLS_EXTENSION, meta};
use serde_json::{Map, Value, json};

use super::Failure;
use super::session::Session;

/// How long a greeting may lie read and unanswered before the next is tried beside it.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Opening {
    untried: VecDeque<Revision>,
    unanswered: BTreeMap<u64, Revision>,
    /// A greeting that was only slow, perhaps, when the next was sent after it.
    hurried: Option<Revision>,
    outcome: Outcome,
}

#[derive(PartialEq)]
enum Outcome {
    Failed,
    Ended,
    Open(Revision),
}

impl Opening {
    pub(super) fn new(untried: VecDeque<Revision>) -> Self {
        Self { untried, unanswered: BTreeMap::new(), hurried: None, outcome: Outcome::Failed }
    }

    pub(super) fn run(&mut self, session: &mut Session) -> Result<Capture, Failure> {
        let mut refusal = None;
        let mut quiet_since = Instant::now();
        loop {
            if !session.has_read_its_input() {
                quiet_since = Instant::now();
            }
            let is_ignored = quiet_since.elapsed() > SILENCE && (self.hurried.is_none() || refusal.is_some());
            if self.unanswered.is_empty() || is_ignored {
                match self.untried.pop_front() {
                    Some(revision) => {
                        self.hurried = self.hurried.or(self.unanswered.values().next().copied());
                        self.unanswered.insert(greet(session, revision), revision);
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
                // "Method not found" only says that the era was wrong.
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

    /// After a failure: how to greet a fresh process, if our own greetings may have been the cause.
    pub(super) fn second_chance(self) -> Option<Self> {
        let untried = match (self.outcome, self.hurried) {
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
    }
    if revision >= Revision::Nov2025 {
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

fn request_meta(session: &Session, revision: Revision) -> Value {
    json!({
        meta::PROTOCOL_VERSION: revision.as_str(),
        meta::CLIENT_CAPABILITIES: capabilities(revision),
        meta::CLIENT_INFO: session.client_info,
    })
}

fn greet(session: &mut Session, revision: Revision) -> u64 {
    if revision.is_modern() {
        return session.ask("server/discover", json!({ "_meta": request_meta(session, revision) }));
    }
    let params = json!({ "protocolVersion": revision.as_str(), "capabilities": capabilities(revision), "clientInfo": session.client_info });
    session.ask("initialize", params)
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
