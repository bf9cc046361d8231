//! Logs what the sandbox has refused, and finds the refusals that explain a failure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rugstop_contract::text;
use serde_json::Value;

use crate::context::{GuardContext, is_worth_recording};
use crate::refusal::{MAX_NAMED, note_for_model};
use crate::{Attempt, Attention, Decision, Event, Mention, Reason, Refusal};

const MAX_KEPT: usize = 256;
/// The sandbox reports a path no more often than this.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A result that is not marked as a failure says so near its start, if at all.
const OPENING_CHARS: usize = 300;
const FAILURE_CHARS: usize = 4000;
const FAILURE_WORDS: &str = "error exception traceback failed failure fatal unable cannot couldn denied unreachable \
    errno eacces eperm enoent erofs econnrefused econnreset enotfound enetunreach";
const FAILURE_PHRASES: [&str; 6] =
    ["could not", "connection refused", "no such file", "not permitted", "not found", "does not exist"];
const MISSING_PHRASES: [&str; 8] =
    ["no such", "nosuch", "not found", "notfound", "not exist", "n't exist", "enoent", "not a "];
/// What git says of a hidden env file, which looks like a device.
const UNUSUAL_PHRASES: [&str; 2] = ["unsupported file type", "can only add regular files"];
const MAX_UNUSUAL: usize = 8;

/// The latest refusals of one connection, the oldest first.
#[derive(Default)]
pub(crate) struct Refusals {
    kept: VecDeque<Kept>,
    /// Each kind has its own count, so that a flood of one hides no other.
    counts: BTreeMap<(Attempt, Attention), u64>,
    pub(crate) check_path: Option<PathCheck>,
}

/// Gives the refusal that the server would meet at this path, if any.
type PathCheck = Box<dyn Fn(Mention) -> Option<Refusal> + Send>;

struct Kept {
    refusal: Refusal,
    at: Instant,
    /// What the log last said of it.
    logged: Option<(Decision, Option<Reason>)>,
    ticket: Option<String>,
}

impl Kept {
    fn log(&mut self, cx: &mut GuardContext, (decision, reason): (Decision, Option<Reason>)) {
        self.logged = Some((decision, reason));
        cx.record(&Event::Sandbox { refusal: &self.refusal, decision, reason, ticket: self.ticket.as_deref() });
    }
}

impl Refusals {
    /// Notes a refusal about which nobody is asked. Only its first time is logged.
    pub(crate) fn note(&mut self, cx: &mut GuardContext, refusal: Refusal) {
        let known = self.take(&refusal);
        let is_new = known.is_none();
        let mut kept = known.unwrap_or(Kept { refusal, at: cx.now, logged: None, ticket: None });
        if is_new && kept.refusal.attention != Attention::Routine {
            let count = self.counts.entry((kept.refusal.attempt, kept.refusal.attention)).or_default();
            *count += 1;
            if is_worth_recording(*count) {
                kept.log(cx, (Decision::Deny, None));
            }
        }
        self.keep(Kept { at: cx.now, ..kept });
    }

    /// Notes each of the client's roots that the server cannot reach, if this result lists them. A server would only
    /// find that such a folder does not exist, which the sandbox does not report.
    pub(crate) fn note_roots(&mut self, cx: &mut GuardContext, result: &Value) {
        let uris = result["roots"].as_array().into_iter().flatten().filter_map(|root| root["uri"].as_str());
        self.note_unreachable(cx, uris.take(MAX_KEPT).map(Mention::Root));
    }

    fn note_unreachable<'a>(&mut self, cx: &mut GuardContext, paths: impl Iterator<Item = Mention<'a>>) {
        for path in paths {
            if let Some(refusal) = self.check_path.as_ref().and_then(|check| check(path)) {
                let refusal = refusal.without_secrets(|target| cx.vault.scrub(target).into_owned());
                self.note(cx, refusal);
            }
        }
    }

    /// Notes a question about a host, or its answer.
    pub(super) fn note_decision(
        &mut self,
        cx: &mut GuardContext,
        refusal: Refusal,
        decision: (Decision, Option<Reason>),
        ticket: Option<String>,
    ) {
        let logged = self.take(&refusal).and_then(|known| known.logged);
        let mut kept = Kept { refusal, at: cx.now, logged, ticket };
        if logged != Some(decision) {
            kept.log(cx, decision);
        }
        if decision.0 != Decision::Allow {
            self.keep(kept);
        }
    }

    /// Forgets a refusal whose host has been granted since.
    pub(crate) fn forget(&mut self, refusal: &Refusal) {
        self.take(refusal);
    }

    /// The note for a reply that failed, if something was refused since `sent` or is named in the reply.
    /// `paths` are those in the call's arguments.
    pub(crate) fn explain_reply(
        &mut self,
        cx: &mut GuardContext,
        reply: &Value,
        sent: Instant,
        paths: &[String],
    ) -> Option<String> {
        // Text that only reads like a failure may be a file's, so an old refusal is not held against it.
        let is_certain = !reply["error"].is_null() || reply["result"]["isError"] == true;
        if self.kept.is_empty() && paths.is_empty() && !is_certain {
            return None;
        }
        let Some(said) = failure_in(reply) else {
            // Git reports a checkout as done although it could not replace a protected file, and shows one that it
            // cannot read as deleted. A hidden file may also have read as empty.
            let is_telling = |one: &Refusal| match one.attention {
                Attention::Routine => false,
                Attention::Alarming if one.attempt == Attempt::Write => true,
                _ if one.attempt == Attempt::Connect => false,
                _ => paths.iter().any(|path| one.is_named_in(path)) || one.is_named_in(text_of(result_of(reply))),
            };
            return self.explain(cx, false, |kept| kept.at >= sent && is_telling(&kept.refusal));
        };
        self.note_unreachable(cx, mentions(&said, paths, is_certain).into_iter());
        let is_named =
            |kept: &Kept| (is_certain || kept.at + REPORT_INTERVAL >= sent) && kept.refusal.is_named_in(&said);
        self.explain(cx, true, is_named).or_else(|| self.explain_end(cx, sent))
    }

    /// The note for a server that has ended, with what was refused since `since`.
    pub(crate) fn explain_end(&mut self, cx: &mut GuardContext, since: Instant) -> Option<String> {
        self.explain(cx, true, |kept| kept.at >= since && kept.refusal.attention != Attention::Routine)
    }

    fn explain(&mut self, cx: &mut GuardContext, has_failed: bool, is_cause: impl Fn(&Kept) -> bool) -> Option<String> {
        // A program mostly gives up at the refusal that matters, so that is the latest.
        let mut causes = Vec::from_iter(self.kept.iter_mut().rev().filter(|kept| is_cause(kept)));
        causes.sort_by_key(|kept| Reverse(kept.ticket.is_some()));
        for kept in causes.iter_mut().take(MAX_NAMED).filter(|kept| kept.logged.is_none()) {
            kept.log(cx, (Decision::Deny, None));
        }
        let causes = Vec::from_iter(causes.iter().map(|kept| (&kept.refusal, kept.ticket.as_deref())));
        (!causes.is_empty()).then(|| note_for_model(&causes, has_failed))
    }

    fn take(&mut self, refusal: &Refusal) -> Option<Kept> {
        self.kept.iter().position(|kept| kept.refusal == *refusal).and_then(|at| self.kept.remove(at))
    }

    fn keep(&mut self, kept: Kept) {
        if self.kept.len() >= MAX_KEPT {
            self.kept.pop_front();
        }
        self.kept.push_back(kept);
    }
}

/// What a server that says this may have failed on. Many first ask for a path's status, which the sandbox does not see.
fn mentions<'a>(said: &'a str, paths: &'a [String], is_certain: bool) -> Vec<Mention<'a>> {
    let lower = said.to_lowercase();
    let is_missing = MISSING_PHRASES.iter().any(|phrase| lower.contains(phrase));
    let is_meant = |path: &&String| {
        let path = path.trim_start_matches('~');
        // Some errors, such as GitPython's, are nothing but the path.
        if is_certain { is_missing || said.trim_end().ends_with(path) } else { is_missing && said.contains(path) }
    };
    let mut all = Vec::from_iter(paths.iter().filter(is_meant).map(|path| Mention::Argument(path)));
    for phrase in UNUSUAL_PHRASES {
        let before = said.match_indices(phrase).filter_map(|(at, _)| said[..at].strip_suffix(": "));
        all.extend(before.filter_map(|text| text.rsplit(": ").next()).take(MAX_UNUSUAL).map(Mention::Unusual));
    }
    all
}

/// What a reply says, if it is a failure. Many servers report one as an ordinary result.
fn failure_in(reply: &Value) -> Option<String> {
    if let Some(message) = reply["error"]["message"].as_str() {
        return Some(text::shorten(message, FAILURE_CHARS).into_owned());
    }
    let result = Some(result_of(reply)).filter(|result| result["content"].is_array())?;
    let said = text_of(result);
    let opening = text::shorten(said, OPENING_CHARS);
    let lower = opening.to_lowercase();
    let is_failure = result["isError"] == true
        || text::words_of_name(&opening).any(|word| text::is_among(FAILURE_WORDS, &word))
        || FAILURE_PHRASES.iter().any(|phrase| lower.contains(phrase));
    is_failure.then(|| text::shorten(said, FAILURE_CHARS).into_owned())
}

/// That of a task lies one level deeper.
fn result_of(reply: &Value) -> &Value {
    reply["result"].get("result").unwrap_or(&reply["result"])
}

fn text_of(result: &Value) -> &str {
    result["content"].as_array().into_iter().flatten().find_map(|block| block["text"].as_str()).unwrap_or_default()
}
