//! The settings as a running guard last took them in.

use std::sync::Arc;

use parking_lot::RwLock;
use rugstop_store::Settings;

/// The settings in force, for what is not part of a policy.
#[derive(Clone, Default)]
pub(super) struct CurrentSettings(Arc<RwLock<Arc<Settings>>>);

impl CurrentSettings {
    pub(super) fn get(&self) -> Arc<Settings> {
        Arc::clone(&self.0.read())
    }

    pub(super) fn set(&self, settings: Settings) {
        *self.0.write() = Arc::new(settings);
    }
}
