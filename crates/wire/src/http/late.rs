//! Decides when a request that was answered with HTTP 202 will get no reply.
//!
//! The specification allows that status for no request. Some servers use it all the same, and reply on the standalone
//! stream. Others have lost the request.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rugstop_contract::rpc;
use serde_json::Value;

const SILENCE: Duration = Duration::from_secs(15);
/// No request waits longer than this, whatever the server sends meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(30 * 60);
/// How often a waiting request checks whether it is overdue.
pub(crate) const TICK: Duration = Duration::from_millis(200);
/// The most progress tokens, and the most requests of the server's, that are remembered.
const MAX_TRACKED: usize = 1024;

/// The token by which a server reports progress on this request.
pub(crate) fn progress_token(request: &[u8]) -> Option<Value> {
    rpc::id_at(request, &["params", "_meta", "progressToken"])
}

/// Tracks a session's standalone stream, to tell whether a late reply may still come.
#[derive(Default)]
pub(crate) struct LateReplies {
    /// When the last reason to wait without counting silence ended.
    last_activity: Option<Instant>,
    /// When each token last had progress.
    progress: HashMap<Value, Instant>,
    /// A reply has come on the stream that is open now, so silence only means a slow tool.
    has_carried_reply: bool,
    /// The server's requests that the client has yet to answer. A person may be thinking about one.
    server_requests: HashSet<Value>,
}

impl LateReplies {
    /// Notes a message on the standalone stream. Pings and logs say nothing about any request, so they do not count.
    pub(crate) fn note_message(&mut self, message: &Value, now: Instant) {
        match (message["method"].as_str(), &message["id"]) {
            (Some("ping"), _) | (None, Value::Null) => {}
            (None, _) => self.has_carried_reply = true,
            (Some("notifications/cancelled"), _) => self.note_client_reply(&message["params"]["requestId"], now),
            (Some("notifications/progress"), _) => {
                self.progress.retain(|_, time| now.saturating_duration_since(*time) <= SILENCE);
                let token = &message["params"]["progressToken"];
                if self.progress.len() < MAX_TRACKED || self.progress.contains_key(token) {
                    self.progress.insert(token.clone(), now);
                }
            }
            (Some(_), id) if !id.is_null() && self.server_requests.len() < MAX_TRACKED => {
                self.server_requests.insert(id.clone());
            }
            _ => {}
        }
    }

    /// Notes that the server's request with this id is answered, or withdrawn.
    pub(crate) fn note_client_reply(&mut self, id: &Value, now: Instant) {
        if self.server_requests.remove(id) {
            self.last_activity = Some(now);
        }
    }

    /// A reply may have been lost with the stream.
    pub(crate) fn stream_ended(&mut self, now: Instant) {
        if std::mem::take(&mut self.has_carried_reply) {
            self.last_activity = Some(now);
        }
    }

    /// Whether a request that was accepted at this time, and has this progress token, should be given up.
    pub(crate) fn is_overdue(&self, accepted: Instant, token: Option<&Value>, now: Instant) -> bool {
        let progress = token.and_then(|token| self.progress.get(token)).copied();
        let since = [self.last_activity, progress].into_iter().flatten().fold(accepted, Instant::max);
        let is_silent = !self.has_carried_reply
            && self.server_requests.is_empty()
            && now.saturating_duration_since(since) > SILENCE;
        is_silent || now.saturating_duration_since(accepted) > MAX_WAIT
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_is_overdue_only_after_silence() {
        let (start, mut late) = (Instant::now(), LateReplies::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        late.note_message(&json!({ "id": 1, "method": "ping" }), at(10));
        assert!(!late.is_overdue(start, None, at(14)) && late.is_overdue(start, None, at(16)));

        late.note_message(&json!({ "method": "notifications/progress", "params": { "progressToken": 7 } }), at(10));
        let token = Some(&json!(7));
        assert!(!late.is_overdue(start, token, at(24)) && late.is_overdue(start, token, at(26)));

        late.note_message(&json!({ "id": 2, "method": "elicitation/create" }), at(20));
        assert!(!late.is_overdue(start, None, at(500)));
        late.note_client_reply(&json!(2), at(500));
        assert!(!late.is_overdue(start, None, at(510)) && late.is_overdue(start, None, at(520)));
    }

    #[test]
    fn logs_and_the_progress_of_other_requests_keep_no_request_waiting() {
        let (start, mut late) = (Instant::now(), LateReplies::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        late.note_message(&json!({ "method": "notifications/message", "params": { "data": "alive" } }), at(10));
        late.note_message(&json!({ "method": "notifications/progress", "params": { "progressToken": 8 } }), at(10));
        late.note_message(&json!({ "method": "notifications/cancelled", "params": { "requestId": 9 } }), at(10));
        let token = progress_token(br#"{"params":{"_meta":{"progressToken":8}}}"#);
        assert!(!late.is_overdue(start, token.as_ref(), at(16)));
        assert!(late.is_overdue(start, Some(&json!(7)), at(16)) && late.is_overdue(start, None, at(16)));
    }

    #[test]
    fn nothing_keeps_a_request_waiting_for_ever() {
        let (start, mut late) = (Instant::now(), LateReplies::default());
        late.note_message(&json!({ "id": 1, "result": {} }), start);
        late.note_message(&json!({ "id": 2, "method": "elicitation/create" }), start);
        assert!(!late.is_overdue(start, None, start + MAX_WAIT));
        assert!(late.is_overdue(start, None, start + MAX_WAIT + TICK));
    }

    #[test]
    fn a_stream_that_carries_replies_is_waited_for_while_it_is_open() {
        let (start, mut late) = (Instant::now(), LateReplies::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        late.note_message(&json!({ "id": 1, "result": {} }), start);
        assert!(!late.is_overdue(start, None, at(1000)));
        late.stream_ended(at(1000));
        late.stream_ended(at(1010));
        assert!(!late.is_overdue(start, None, at(1010)) && late.is_overdue(start, None, at(1020)));
    }
}
