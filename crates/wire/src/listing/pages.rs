//! Follows each advertised list to its end.

use std::collections::BTreeSet;

use rugstop_contract::{Capture, ContractError, Digest, ItemType, Limits, List};
use serde_json::{Value, json};

use super::session::Session;
use super::{Failure, ListingOptions};

const METHOD_NOT_FOUND: i64 = -32601;
const MAX_EMPTY_PAGES: usize = 100;
/// Servers that register tools just after the greeting announce it, and are then listed again.
const MAX_ROUNDS: usize = 3;

pub(super) fn list_all(session: &mut Session, greeting: Capture, options: &ListingOptions) -> Result<Capture, Failure> {
    let advertises_nothing = !List::ALL.iter().any(|list| greeting.advertises(list));
    let is_wanted = |list: &&List| match list.kind {
        ItemType::Tool if advertises_nothing => true,
        ItemType::Resource if options.skip_resources => false,
        _ => greeting.advertises(list),
    };
    let mut capture = greeting.clone();
    for _ in 0..MAX_ROUNDS {
        capture = greeting.clone();
        session.lists_changed = false;
        for list in List::ALL.iter().filter(is_wanted) {
            match list_one(session, list, &options.limits) {
                Ok(items) => capture.set_list(list, items),
                // Many servers advertise a list that they cannot give. Their tools still count.
                Err(Failure::Refused { .. } | Failure::TimedOut { .. }) if list.kind != ItemType::Tool => {
                    capture.set_unlisted(list);
                    session.lists_changed = false;
                }
                Err(failure) => return Err(failure),
            }
        }
        if !session.lists_changed {
            break;
        }
    }
    Ok(capture)
}

fn list_one(session: &mut Session, list: &'static List, limits: &Limits) -> Result<Vec<Value>, Failure> {
    let mut items = Vec::new();
    let mut cursors = BTreeSet::new();
    let mut params = json!({});
    let (mut bytes, mut empty_pages) = (0, 0);
    loop {
        let reply = session.call(list.method, params)?;
        let mut page = match reply.result {
            Err(Failure::Refused { code: Some(METHOD_NOT_FOUND), .. }) if cursors.is_empty() => return Ok(items),
            result => result?,
        };
        let is_complete = page.get("resultType").is_none_or(|kind| kind == "complete");
        match page.remove(list.member).filter(|_| is_complete) {
            Some(Value::Array(more)) if !more.is_empty() => items.extend(more),
            // Go writes an empty list as null.
            Some(Value::Array(_) | Value::Null) => empty_pages += 1,
            _ => return Err(Failure::Malformed(list.method)),
        }
        bytes += reply.bytes;
        if items.len() > limits.list_items {
            return Err(ContractError::TooMany { list, limit: limits.list_items }.into());
        } else if bytes > limits.message_bytes {
            return Err(Failure::TooLarge("a list", limits.message_mib()));
        } else if empty_pages > MAX_EMPTY_PAGES {
            return Err(Failure::Endless(list.method, "it keeps giving a cursor with empty pages"));
        }
        let Some(cursor) = page.remove("nextCursor").filter(|cursor| !cursor.is_null()) else { return Ok(items) };
        if !cursors.insert(Digest::of_json(&cursor)) {
            return Err(Failure::Endless(list.method, "it gave the same cursor twice"));
        }
        params = json!({ "cursor": cursor });
    }
}
