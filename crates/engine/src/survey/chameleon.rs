//! Lists a server again under each client's name, to see whether it shows a scanner other definitions than a real client.

use std::collections::{BTreeMap, BTreeSet};

use rugstop_clients::CLIENTS;
use rugstop_contract::{Concern, Contract, Difference, ItemType, Kind, ServerPins, Severity, describe};
use rugstop_inspect::poison::{self, Siblings};

use super::SurveyError;
use crate::inspection::quote;

/// Why the listings could not be compared. Each `&str` is a client's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ChameleonError {
    #[error("greeted as {0}, it failed: {1}")]
    FailedAsClient(&'static str, SurveyError),
    #[error("{0}")]
    FailedAsRugstop(SurveyError),
    #[error("only one of rugstop and {0} got its list of {1}s")]
    ListMissing(&'static str, ItemType),
}

/// `list` greets the server under a name, or as rugstop, and always with the same capabilities.
pub(super) fn compare(
    own: &Contract,
    pins: Option<&ServerPins>,
    list: impl Fn(Option<&'static str>) -> Result<Contract, SurveyError>,
) -> Result<Vec<Concern>, ChameleonError> {
    let baseline = ServerPins::of(own.clone());
    let mut found: BTreeMap<_, (Difference, Vec<&str>)> = BTreeMap::new();
    // One at a time, since a server may hold a port or a lock.
    for client in &CLIENTS {
        let seen =
            list(Some(client.greets_as)).map_err(|failure| ChameleonError::FailedAsClient(client.name, failure))?;
        if let Some(kind) = seen.facts.unlisted.symmetric_difference(&own.facts.unlisted).next() {
            return Err(ChameleonError::ListMissing(client.name, *kind));
        }
        for difference in baseline.differences(&seen) {
            let is_approved = |contract: &Contract| {
                pins.is_some_and(|pins| pins.difference(&difference.id, contract.items.get(&difference.id)).is_none())
            };
            if !(is_approved(own) && is_approved(&seen)) {
                let key = (difference.id.clone(), difference.seen.as_ref().map(|seen| seen.digest()));
                found.entry(key).or_insert((difference, Vec::new())).1.push(client.name);
            }
        }
    }
    // A count or a date that also changes between two listings as rugstop does not depend on the client.
    if found.values().any(|(difference, _)| difference.suggested_mask().is_some()) {
        let again = list(None).map_err(ChameleonError::FailedAsRugstop)?;
        found.retain(|(id, _), (difference, _)| {
            difference.suggested_mask().is_none() || again.items.get(id) == own.items.get(id)
        });
    }
    Ok(found.into_values().map(|(difference, clients)| concern(&difference, &clients)).collect())
}

fn concern(difference: &Difference, clients: &[&str]) -> Concern {
    let who = if clients.len() == CLIENTS.len() { "every real client".to_owned() } else { clients.join(", ") };
    let (why, shown) = match (&difference.approved, &difference.seen) {
        (None, Some(seen)) => {
            (format!("is offered to {who}, and not to rugstop"), describe(difference.id.kind, seen.value()))
        }
        (_, None) => (format!("is offered to rugstop, and not to {who}"), String::new()),
        _ => {
            let changes = Vec::from_iter(difference.changes.iter().map(|change| change.summary.as_str())).join("; ");
            let texts = difference.changes.iter().filter_map(|change| change.text.as_ref());
            // What both texts begin with would only push the difference out of the quote.
            let news = texts
                .map(|text| text.new.strip_prefix(&text.old).map_or(text.new.clone(), |added| format!("…{added}")));
            (format!("is different for {who} ({changes})"), Vec::from_iter(news).join(" "))
        }
    };
    let tie = difference.seen.as_ref().map(|seen| seen.digest().hex()).unwrap_or_default();
    let mut concern = Concern::new(Kind::Chameleon, &difference.id, "chameleon", why, &tie);
    if let Some(seen) = &difference.seen {
        let poison = poison::in_definition(difference.id.kind, seen.value(), &Siblings::default());
        let rules = BTreeSet::from_iter(poison.into_iter().flat_map(|found| found.rules));
        concern.rules.extend(rules.into_iter().map(|rule| rule.id().to_owned()));
    }
    Concern { severity: Severity::High, quote: quote(&shown), ..concern }
}
