//! Tells the user what the store works around, whichever command or guard is running.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use rugstop_contract::text;

/// Each message goes to stderr once, since a guard or the page reads the same file again and again.
pub(crate) fn warn(message: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned()) {
        let line = format!("warning: {}\n", text::inline(&message.replace('\n', "; ")));
        drop(std::io::stderr().write_all(line.as_bytes()));
    }
}
