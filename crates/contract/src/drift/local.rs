//! Changes in the code that a launch runs from outside a registry: a local script's package, and container images.

use std::collections::BTreeMap;

use super::launch::change;
use crate::{Change, Launch, Severity};

/// A file that is gone runs no code, and is no change: a checkout lacks what git ignores.
pub(super) fn changes(old: &Launch, new: &Launch, is_same_command: bool) -> Vec<Change> {
    let unpinned =
        |what: String| change(Launch::UNPINNED, Severity::Info, format!("the lock does not hold {what} yet"));
    let (mut changes, no_files) = (Vec::new(), BTreeMap::new());
    for (script, files) in &new.code {
        let Some(approved) = old.code.get(script).or((script == Launch::PROJECT).then_some(&no_files)) else {
            if is_same_command && !files.is_empty() {
                changes.push(unpinned(format!("the files that belong to {script}")));
            }
            continue;
        };
        for (file, digest) in files {
            let summary = match approved.get(file) {
                Some(earlier) if earlier == digest => continue,
                Some(_) => Launch::change_of_file(script, file, "edited"),
                None => Launch::change_of_file(script, file, "added"),
            };
            changes.push(change("scripts", Severity::High, summary));
        }
    }
    for (image, digest) in &new.images {
        match old.images.get(image) {
            Some(approved) if approved == digest => {}
            Some(approved) => {
                let moved = change(Launch::IMAGES, Severity::High, format!("{image} now names another image"));
                changes.push(moved.showing(approved.as_str(), digest.as_str()));
            }
            None if is_same_command => changes.push(unpinned(format!("the digest of {image}"))),
            None => {}
        }
    }
    changes
}
