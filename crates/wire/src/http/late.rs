//! Decides when a request that was answered with HTTP 202 will get no reply.
//!
//! The specification allows that status for no request. Some servers use it all the same, and reply on the standalone
//! stream. Others have lost the request.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::Value;

const SILENCE: Duration = Duration::from_secs(15);
/// How often a waiting request checks whether it is overdue.
pub(crate) const TICK: Duration = Duration::from_millis(200);
const MAX_SERVER_REQUESTS: usize = 1024;

/// Tracks a session's standalone stream, to tell whether a late reply may still come.
#[derive(Default)]
pub(crate) struct LateReplies {
    last_activity: Option<Instant>,
    /// A reply has come on the stream that is open now, so silence only means a slow tool.
    has_carried_reply: bool,
    /// The server's requests that the client has yet to answer. A person may be thinking about one.
    server_requests: HashSet<Value>,
}

impl LateReplies {
    /// Notes a message on the standalone stream.
    pub(crate) fn note_message(&mut self, message: &Value, now: Instant) {
        match (message["method"].as_str(), &message["id"]) {
            (Some("ping"), _) | (None, Value::Null) => return,
            (None, _) => self.has_carried_reply = true,
            (Some("notifications/cancelled"), _) => drop(self.server_requests.remove(&message["params"]["requestId"])),
            (Some(_), id) if !id.is_null() && self.server_requests.len() < MAX_SERVER_REQUESTS => {
                self.server_requests.insert(id.clone());
            }
            _ => {}
        }
        self.last_activity = Some(now);
    }

    /// Notes the client's reply to the server's request with this id.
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

    pub(crate) fn is_overdue(&self, accepted: Instant, now: Instant) -> bool {
        let since = self.last_activity.map_or(accepted, |news| news.max(accepted));
        !self.has_carried_reply && self.server_requests.is_empty() && now.saturating_duration_since(since) > SILENCE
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
        assert!(!late.is_overdue(start, at(14)) && late.is_overdue(start, at(16)));

        late.note_message(&json!({ "method": "notifications/progress" }), at(10));
        assert!(!late.is_overdue(start, at(24)) && late.is_overdue(start, at(26)));

        late.note_message(&json!({ "id": 2, "method": "elicitation/create" }), at(20));
        assert!(!late.is_overdue(start, at(500)));
        late.note_client_reply(&json!(2), at(500));
        assert!(!late.is_overdue(start, at(510)) && late.is_overdue(start, at(520)));
    }

    #[test]
    fn a_stream_that_carries_replies_is_waited_for_while_it_is_open() {
        let (start, mut late) = (Instant::now(), LateReplies::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        late.note_message(&json!({ "id": 1, "result": {} }), start);
        assert!(!late.is_overdue(start, at(1000)));
        late.stream_ended(at(1000));
        late.stream_ended(at(1010));
        assert!(!late.is_overdue(start, at(1010)) && late.is_overdue(start, at(1020)));
    }
}
