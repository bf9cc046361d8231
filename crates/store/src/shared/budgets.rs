//! What has been spent in the last minute, hour or day, by all guards together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use rugstop_guard::rules::Charge;
use serde::{Deserialize, Serialize};

use crate::project::short_name;
use crate::versioned;
use crate::{Folders, files};

/// A period slides in so many steps. An amount counts for up to one step longer than its period, and never shorter.
const STEPS: u64 = 60;

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    /// For each account, the amounts by the second at which they stop counting.
    accounts: BTreeMap<String, Vec<(u64, u64)>>,
}

fn ledger_path(folders: &Folders) -> PathBuf {
    folders.state.join("budgets").join("spent.json")
}

pub(crate) fn check(folders: &Folders) -> Result<()> {
    versioned::read::<Ledger>(&ledger_path(folders)).map(drop)
}

/// Takes all the charges or none. Returns the first that does not fit.
pub fn spend(folders: &Folders, charges: &[Charge]) -> Result<Option<Charge>> {
    let (path, now) = (ledger_path(folders), super::now());
    let _turn = files::take_turn(path.parent().unwrap_or(&path))?;
    let mut ledger: Ledger = versioned::read(&path)?.unwrap_or_default();
    ledger.accounts.values_mut().for_each(|amounts| amounts.retain(|(until, _)| *until > now));
    ledger.accounts.retain(|_, amounts| !amounts.is_empty());
    let account = |charge: &Charge| short_name(charge.account.as_bytes());
    let spent = |charge: &Charge| {
        ledger
            .accounts
            .get(&account(charge))
            .into_iter()
            .flatten()
            .fold(0, |sum, (_, amount)| amount.saturating_add(sum))
    };
    if let Some(over) = charges.iter().find(|charge| !charge.fits_after(spent(charge))) {
        return Ok(Some(over.clone()));
    }
    for (account, charge) in BTreeMap::from_iter(charges.iter().map(|charge| (account(charge), charge))) {
        let length = charge.period.length().map_or(STEPS, |length| length.as_secs());
        let until = (now + 1 + length).next_multiple_of(length / STEPS);
        let amounts = ledger.accounts.entry(account).or_default();
        match amounts.last_mut().filter(|(last, _)| *last == until) {
            Some((_, amount)) => *amount = amount.saturating_add(charge.amount),
            None => amounts.push((until, charge.amount)),
        }
    }
    versioned::write(&path, &ledger).map(|()| None)
}
