//! Requests that will get no reply, because the server, the way to it or the client is gone.

use std::time::Instant;

use serde_json::Value;

use super::{Guard, Verdict};
use crate::message::Id;
use crate::requests::Purpose;
use crate::{Outcome, Side, replies};

impl Guard {
    /// Answers everything that the client still waits for.
    pub fn server_ended(&mut self, now: Instant) -> Verdict {
        self.now = now;
        let mut waiting = self.holding.drain();
        waiting.extend(self.asking.drain_calls());
        for (id, purpose) in self.requests.drain() {
            self.end_call(&purpose, Outcome::Lost, None);
            waiting.extend((!matches!(purpose, Purpose::OwnList { .. })).then_some(id));
        }
        let error = |id| replies::line(&replies::error(Some(id), replies::INTERNAL_ERROR, replies::SERVER_ENDED));
        Verdict { to_client: waiting.iter().map(error).collect(), ..Verdict::default() }
    }

    /// Answers one request with `why`, which holds no text of the server's. `detail` may, and goes to the log.
    pub fn give_up(&mut self, id: &Value, why: &str, detail: &str, now: Instant) -> Verdict {
        self.now = now;
        self.event_sink.overheard(&self.vault.scrub(detail));
        let Some(id) = Id::of(id) else { return Verdict::default() };
        self.notices.unsubscribe(&id);
        let (waiting, why) = match self.requests.close(&id) {
            Some(Purpose::OwnList { .. }) if self.holding.waits_for(&id) => {
                (self.holding.drain(), format!("{why} That was rugstop's own request for a list; yours was not sent."))
            }
            Some(Purpose::OwnList { .. }) => Default::default(),
            purpose => {
                purpose.inspect(|purpose| self.end_call(purpose, Outcome::Lost, None));
                (vec![id], why.to_owned())
            }
        };
        let error = |id| replies::line(&replies::error(Some(id), replies::INTERNAL_ERROR, &why));
        Verdict { to_client: waiting.iter().map(error).collect(), ..Verdict::default() }
    }

    /// For a request whose client has hung up.
    pub fn forget(&mut self, id: &Value) -> Verdict {
        let Some(id) = Id::of(id) else { return Verdict::default() };
        self.notices.unsubscribe(&id);
        if !self.cancel_held(&id) && !self.cancel_question(Side::Client, &id) {
            self.requests.close(&id).inspect(|purpose| self.end_call(purpose, Outcome::Cancelled, None));
        }
        self.take_verdict()
    }
}
