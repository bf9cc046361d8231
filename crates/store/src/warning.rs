//! Tells the user what the store works around, whichever command or guard is running.

use std::collections::BTreeSet;

use parking_lot::Mutex;

/// Each message is logged once, since a guard or the page reads the same file again and again.
pub(crate) fn warn(message: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().insert(message.to_owned()) {
        log::warn!("{}", message.replace('\n', "; "));
    }
}
