use rugstop_guard::{Context, Event, Sighting, Witness};

/// Keeps nothing of what a guard sees.
pub struct Nobody;

impl Witness for Nobody {
    fn record(&mut self, _: &Context, _: &Event) -> bool {
        true
    }

    fn saw(&mut self, _: &Sighting) {}

    fn overheard(&mut self, _: &str) {}
}
