//! Tries each file in the state folder that a guard or a command depends on, and changes none. It starts no program.

use std::io::Write;

use anyhow::Result;

use crate::arguments_key::ArgumentsKey;
use crate::edits::Edits;
use crate::shared::{budgets, history, switch::Switch, tickets::Tickets};
use crate::signing::SigningKey;
use crate::vault::Vault;
use crate::{Folders, events, export, files, receipts, versioned};

/// More than any file system keeps in a file's own entry, and about a hundred events.
const PROBE_BYTES: usize = 64 << 10;

/// An error for each file that cannot be read, which names it.
pub fn unreadable_state(folders: &Folders) -> Vec<anyhow::Error> {
    let receipts_key = receipts::key_path(folders);
    let single = [
        Switch::new(folders).list().err(),
        budgets::check(folders).err(),
        Vault::new(folders).check().err(),
        ArgumentsKey::read(folders).err(),
        receipts_key.exists().then(|| SigningKey::read(&receipts_key).err()).flatten(),
    ];
    let (_, tickets) = Tickets::new(folders).read();
    let edits = files::paths_in(&folders.state.join("backups")).flat_map(|backup| files::json_files(&backup));
    let edits = edits.map(|path| versioned::read::<Edits>(&path).err());
    let all = single.into_iter().chain(edits).flatten().chain(tickets);
    all.chain(history::unreadable_flags(folders)).chain(export::unreadable_positions(folders)).collect()
}

/// Checks that there is room and permission to write the event log, and leaves no file behind.
pub fn try_logging(folders: &Folders) -> Result<()> {
    let events = events::folder(folders);
    let mut probe = tempfile::tempfile_in(events.ancestors().find(|folder| folder.exists()).unwrap_or(&events))?;
    // Zeros would take no room on a file system that compresses.
    let mut bytes = vec![0; PROBE_BYTES];
    _ = getrandom::fill(&mut bytes);
    probe.write_all(&bytes)?;
    Ok(probe.sync_data()?)
}
