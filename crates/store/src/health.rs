//! Tries each file in the state folder that a guard depends on, and creates none. It starts no program.

use crate::key::Key;
use crate::shared::{budgets, history, switch::Switch, tickets::Tickets};
use crate::signing::SigningKey;
use crate::vault::Vault;
use crate::{Folders, receipts};

pub fn unreadable_state(folders: &Folders) -> Vec<anyhow::Error> {
    let receipts_key = receipts::key_path(folders);
    let errors = [
        Switch::new(folders).list().err(),
        Tickets::new(folders).list().err(),
        history::flags(folders).err(),
        budgets::check(folders).err(),
        Vault::new(folders).check().err(),
        Key::path(folders).exists().then(|| Key::of_user(folders).err()).flatten(),
        receipts_key.exists().then(|| SigningKey::read(&receipts_key).err()).flatten(),
    ];
    errors.into_iter().flatten().collect()
}
