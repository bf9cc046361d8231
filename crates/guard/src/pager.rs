//! Gives the client only the approved part of each page of a list, and fetches lists for the guard's own use.

use std::borrow::Cow;
use std::collections::HashMap;

use rugstop_contract::{Digest, ItemType, List, json, meta};
use serde_json::{Map, Value, json};

use crate::approved::Approved;
use crate::catalog::Catalog;
use crate::context::GuardContext;
use crate::handshake::Handshake;
use crate::message::{Id, Message, to_line};
use crate::requests::{Listing, OwnListing, Purpose};
use crate::verdict::Step;
use crate::{Side, replies};

const MAX_ALIASES: usize = 1024;
/// How often the guard starts a list when the server keeps announcing changes between its pages.
const MAX_ATTEMPTS: usize = 3;

/// Follows the client through the pages of each list.
#[derive(Default)]
pub(crate) struct Pager {
    /// The server's cursors, by the aliases that the client knows them under.
    cursors: HashMap<String, Value>,
    /// For each kind of item, the listing that is between two pages, with the cursor that continues it.
    paused: [Option<(Value, Listing)>; ItemType::ALL.len()],
}

impl Pager {
    /// Forwards the client's request for a page, with the server's cursor in place of an alias.
    pub(crate) fn request(
        &mut self,
        cx: &mut GuardContext,
        id: Id,
        list: &'static List,
        message: &mut Message,
    ) -> Step {
        let real = message.params()["cursor"].as_str().and_then(|alias| self.cursors.get(alias));
        let cursor = real.unwrap_or(&message.params()["cursor"]);
        let listing = match self.paused[list.kind as usize].take_if(|(expected, _)| expected == cursor) {
            Some((_, listing)) => listing,
            None => Listing { is_partial: !cursor.is_null(), ..Listing::new(list) },
        };
        cx.requests.open(id, Purpose::List(listing));
        let Some(cursor) = real else { return Step::Pass };
        message.body["params"]["cursor"] = cursor.clone();
        Step::Replace(to_line(&message.body))
    }

    /// Caches the page that the client asked for, and forwards what is approved of it.
    pub(crate) fn reply(
        &mut self,
        cx: &mut GuardContext,
        catalog: &mut Catalog,
        handshake: &mut Handshake,
        id: &Id,
        mut listing: Listing,
        message: &mut Message,
    ) -> Step {
        let (list, may_have_ended) = (listing.list, listing.paging.may_have_ended());
        let page = catalog.insert_page(cx, &mut listing, message);
        let is_withholding = catalog.withholds_any(&cx.policy);
        let needs_notice = list.kind == ItemType::Tool && is_withholding;
        let is_error = !message.body["error"].is_null();
        let page = match page {
            Ok(page) if !is_error || needs_notice || may_have_ended => page,
            Err(error) if !is_error => return cx.reject_reply(id, &error),
            _ => return Step::replace_if_different(&cx.strip_error(id, message), message),
        };
        // Most clients stop at an empty cursor.
        let is_last = page.next_cursor.as_ref().is_none_or(|cursor| cursor == "");
        catalog[list.kind].was_shown = true;
        match list.kind {
            ItemType::Tool => catalog.notifier.client_has_notice = is_last.then_some(is_withholding),
            _ => catalog.update_notice_tool(cx),
        }

        let mut rest = handshake.envelope(cx, catalog, &message.body["result"], is_withholding);
        let cursor = message.body["result"].get("nextCursor");
        if let Some(cursor) = cursor.filter(|cursor| cursor.is_null() || page.next_cursor.is_some()) {
            rest.insert("nextCursor".to_owned(), self.cursor_for_client(cx, cursor, is_withholding));
        }
        if is_error && cx.client.is_stateless {
            let uncached = json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" });
            rest = handshake.envelope(cx, catalog, &uncached, true);
        }
        let adds_notice = needs_notice && is_last && !listing.has_notice;
        listing.has_notice |= adds_notice;
        self.paused[list.kind as usize] = page.next_cursor.map(|cursor| (cursor, listing));

        let approved = |name: &Option<String>| catalog.approved(list.kind, name.as_ref()?);
        let is_as_sent = page.names.iter().all(|name| approved(name).is_some_and(Approved::is_as_sent));
        if is_as_sent && !adds_notice && message.body == json!({ "jsonrpc": "2.0", "id": id, "result": rest }) {
            return Step::Pass;
        }
        // An unchanged item keeps its bytes, and with them the order of its parameters.
        let written = json::elements(&message.bytes, &["result", list.member]).unwrap_or_default();
        let items = page.names.iter().zip(written).filter_map(|(name, bytes)| {
            let approved = approved(name)?;
            Some(if approved.is_as_sent() { bytes.into() } else { json::compact(approved.value()).into() })
        });
        let notice = adds_notice.then(|| json::compact(&replies::notice_tool(&cx.policy)).into());
        Step::Replace(write_page(id, list, &items.chain(notice).collect::<Vec<_>>(), &rest))
    }

    /// A cursor can be the name of a withheld item, or any text, so all but plain tokens get an alias.
    fn cursor_for_client(&mut self, cx: &GuardContext, cursor: &Value, is_withholding: bool) -> Value {
        let is_plain = cursor.as_str().map_or(cursor.is_null() || cursor.is_number(), |text| {
            let is_encoded = text.ends_with('=') && text.bytes().all(|byte| byte.is_ascii_graphic());
            let is_hex = text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            text.bytes().all(|byte| byte.is_ascii_digit()) || ((is_encoded || is_hex) && !is_withholding)
        });
        if is_plain || !cx.policy.enforces() {
            return cursor.clone();
        }
        if self.cursors.len() >= MAX_ALIASES {
            self.cursors.clear();
        }
        let alias = format!("rugstop-{}", &Digest::of_json(cursor).hex()[..24]);
        self.cursors.insert(alias.clone(), cursor.clone());
        alias.into()
    }
}

/// Asks the server for a list that the client will not see. Returns the id of the request.
/// In the stateless revision the guard describes itself as the client's `request` does, to be shown the same list.
pub(crate) fn request_own_list(cx: &mut GuardContext, list: &'static List, request: &Message) -> Id {
    let theirs = &request.params()["_meta"];
    let keys = [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO].into_iter();
    let copied = keys.filter_map(|key| Some((key, theirs.get(key)?.clone())));
    let meta = theirs.get(meta::PROTOCOL_VERSION).map(|_| copied.collect());
    request_own_page(cx, OwnListing { listing: Listing::new(list), meta, attempt: 1 }, None)
}

fn request_own_page(cx: &mut GuardContext, own: OwnListing, cursor: Option<Value>) -> Id {
    let id = cx.requests.own_id();
    let params = [("cursor", cursor), ("_meta", own.meta.clone())].into_iter();
    let params: Value = params.filter_map(|(name, value)| Some((name, value?))).collect();
    cx.send(Side::Server, &json!({ "jsonrpc": "2.0", "id": id, "method": own.listing.list.method, "params": params }));
    cx.requests.open(id.clone(), Purpose::OwnList(own));
    id
}

/// Caches a page that the guard asked for. Returns the id of its next request, unless the list has ended.
pub(crate) fn own_reply(
    cx: &mut GuardContext,
    catalog: &mut Catalog,
    mut own: OwnListing,
    message: &mut Message,
) -> Option<Id> {
    let list = own.listing.list;
    let page = catalog.insert_page(cx, &mut own.listing, message).ok().filter(|_| !own.listing.is_partial);
    if page.as_ref().is_some_and(|page| page.changes_view) && catalog[list.kind].was_shown {
        catalog.notifier.announce(cx, list.kind);
    }
    catalog.update_notice_tool(cx);
    let is_outdated = own.listing.epoch != Some(catalog[list.kind].epoch);
    match page?.next_cursor {
        Some(cursor) => Some(request_own_page(cx, own, Some(cursor))),
        None if is_outdated && own.attempt < MAX_ATTEMPTS => {
            let again = OwnListing { listing: Listing::new(list), attempt: own.attempt + 1, ..own };
            Some(request_own_page(cx, again, None))
        }
        None => None,
    }
}

fn write_page(id: &Id, list: &List, items: &[Cow<[u8]>], rest: &Map<String, Value>) -> Vec<u8> {
    let head = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{"{}":["#, json!(id), list.member);
    let rest: String = rest.iter().map(|(key, value)| format!(",{}:{value}", json!(key))).collect();
    [head.as_bytes(), &items.join(&b','), b"]", rest.as_bytes(), b"}}\n"].concat()
}
