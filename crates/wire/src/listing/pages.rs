//! Follows each advertised list to its end.

use std::time::Duration;

use rugstop_contract::{Capture, ItemType, List, Paging};
use serde_json::{Value, json};

use super::session::Session;
use super::{Failure, ListingOptions};
use crate::http::Cause;

const METHOD_NOT_FOUND: i64 = -32601;
/// Servers that register tools just after the handshake announce it, and are then listed again.
const MAX_ROUNDS: usize = 3;
const MIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn list_all(session: &mut Session, server_info: Capture) -> Result<Capture, Failure> {
    let options = session.options;
    let advertises_nothing = !List::ALL.iter().any(|list| server_info.advertises(list));
    let is_wanted = |list: &&List| match list.kind {
        ItemType::Tool if advertises_nothing => true,
        ItemType::Resource if options.skip_resources => false,
        _ => server_info.advertises(list),
    };
    let mut capture = server_info.clone();
    for _ in 0..MAX_ROUNDS {
        capture = server_info.clone();
        session.lists_changed = false;
        for list in List::ALL.iter().filter(is_wanted) {
            match list_one(session, list, options) {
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

fn list_one(session: &mut Session, list: &'static List, options: &ListingOptions) -> Result<Vec<Value>, Failure> {
    // The timeout allows for a cold start, which is over. A list that is only advertised should not use it up.
    let timeout = if list.kind == ItemType::Tool { options.timeout } else { (options.timeout / 8).max(MIN_TIMEOUT) };
    let mut items = Vec::new();
    let mut paging = Paging::default();
    let mut params = json!({});
    loop {
        let timeout = if paging.may_have_ended() { timeout.min(MIN_TIMEOUT) } else { timeout };
        let reply = session.call(list.method, params, timeout);
        let (mut page, bytes) = match reply.and_then(|reply| Ok((reply.result?, reply.bytes))) {
            Err(Failure::Refused { code: Some(METHOD_NOT_FOUND), .. }) if paging.is_at_start() => return Ok(items),
            Err(Failure::Ended(_)) if paging.may_have_ended() => return Err(Failure::EndedByEmptyCursor),
            Err(failure) if paging.may_have_ended() && is_about_the_request(&failure) => return Ok(items),
            page => page?,
        };
        let more = list.take_items(&mut page).or_else(|| paging.may_have_ended().then(Vec::new));
        let more = more.ok_or(Failure::Malformed(list.method))?;
        if paging.ended_before(list, &more) {
            return Ok(items);
        }
        let cursor = paging.cursor_to_follow(page.get("nextCursor"));
        let cursor = cursor.filter(|cursor| session.follows_empty_cursor || cursor != "");
        paging.turn(list, &more, bytes, cursor.as_ref(), &options.limits)?;
        items.extend(more);
        let Some(cursor) = cursor else { return Ok(items) };
        params = json!({ "cursor": cursor });
    }
}

/// How a server reacts to a cursor that it cannot read. A broken connection says nothing about the list.
fn is_about_the_request(failure: &Failure) -> bool {
    match failure {
        Failure::Remote(error) => matches!(error.cause, Cause::Status(500)),
        other => matches!(other, Failure::Refused { .. } | Failure::TimedOut { .. }),
    }
}
