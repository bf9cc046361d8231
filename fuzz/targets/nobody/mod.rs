use rugstop_guard::{Context, Event, EventSink, Observation};

/// Keeps nothing of what a guard sees.
pub struct Nobody;

impl EventSink for Nobody {
    fn record(&mut self, _: &Context, _: &Event) -> bool {
        true
    }

    fn observe(&mut self, _: &Observation) {}

    fn log_server_text(&mut self, _: &str) {}
}
