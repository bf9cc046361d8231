//! Chooses events by server, item, verdict and time.

use jiff::Timestamp;

use super::logged::LoggedEvent;

/// The conditions that an event must meet. An empty list matches every event.
#[derive(Default, PartialEq)]
pub struct EventFilter {
    pub servers: Vec<String>,
    /// Each is `NAME` or `SERVER/NAME`.
    pub items: Vec<String>,
    pub verdicts: Vec<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl EventFilter {
    pub fn matches(&self, event: &LoggedEvent) -> bool {
        let server = event.server_name();
        let is_item =
            |wanted: &str| event.item_name().is_some_and(|name| wanted == name || wanted == format!("{server}/{name}"));
        let is_verdict = |wanted: &str| event.verdict.text() == Some(&wanted.to_ascii_lowercase());
        empty_or_any(&self.servers, |wanted| wanted == server)
            && empty_or_any(&self.items, is_item)
            && empty_or_any(&self.verdicts, is_verdict)
            && self.since.is_none_or(|since| event.timestamp().is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| event.timestamp().is_some_and(|time| time < until))
    }
}

fn empty_or_any(wanted: &[String], matches: impl Fn(&str) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(|one| matches(one))
}
