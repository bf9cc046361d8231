//! Caches the pages of a list as they arrive.

use rugstop_contract::{ContractError, Definition, ItemId, ItemType};
use serde_json::Value;

use super::Catalog;
use super::list_cache::CachedItem;
use crate::context::GuardContext;
use crate::message::Message;
use crate::replies::{self, NOTICE_TOOL};
use crate::requests::Listing;
use crate::{Decision, Event, MessageError, Policy, Reason, Side};

/// One page of a list, after its items have been cached.
pub(crate) struct Page {
    /// The name of each item, in the server's order, unless it has none or repeats an earlier one.
    pub(crate) names: Vec<Option<String>>,
    pub(crate) next_cursor: Option<Value>,
    /// Whether it changes what the client would see.
    pub(crate) changes_view: bool,
}

impl Catalog {
    /// Moves the items of a reply into the cache. A list that the server does not know counts as empty.
    pub(crate) fn insert_page(
        &mut self,
        cx: &mut GuardContext,
        listing: &mut Listing,
        reply: &mut Message,
    ) -> Result<Page, MessageError> {
        let (list, kind, paging) = (listing.list, listing.list.kind, &mut listing.paging);
        let is_unknown = reply.body["error"]["code"] == replies::METHOD_NOT_FOUND && paging.is_at_start();
        let items = match reply.body.get_mut("result").and_then(Value::as_object_mut) {
            Some(page) => list.take_items(page),
            None => (is_unknown || paging.may_have_ended()).then(Vec::new),
        };
        let items = items.ok_or(MessageError::Malformed)?;
        let has_ended = paging.ended_before(list, &items);
        let next = paging.cursor_to_follow(reply.body["result"].get("nextCursor")).filter(|_| !has_ended);
        match paging.turn(list, &items, reply.bytes.len(), next.as_ref(), &cx.policy.limits) {
            Ok(()) => {}
            Err(ContractError::Endless(..)) => listing.is_partial = true,
            Err(ContractError::TooLarge(mib)) => return Err(MessageError::TooLong(mib)),
            Err(ContractError::TooManyValues(most)) => return Err(MessageError::TooManyValues(most)),
            Err(_) => return Err(MessageError::TooMany),
        }
        // Pages of listings that never end must not pile up.
        if self[kind].items.len() > cx.policy.limits.list_items {
            self[kind].items.retain(|name, _| listing.names.contains_key(name));
        }

        let (mut names, mut changes_view, is_first) = (Vec::new(), false, listing.names.is_empty());
        for item in items {
            let Some(id) = list.id_of(&item) else {
                let _ = cx.drop_message(Side::Server, &MessageError::Malformed);
                names.push(None);
                continue;
            };
            let seen = Definition::new(kind, item);
            let is_repeat = listing.names.contains_key(&id.name);
            // Pages may overlap and servers repeat themselves, so only another definition of a name is a duplicate.
            let first = listing.names.entry(id.name.clone()).or_insert(Some(seen.digest()));
            if *first != Some(seen.digest()) {
                *first = None;
            }
            let is_duplicate = first.is_none() || self.item(kind, &id.name).is_some_and(CachedItem::is_duplicate);
            changes_view |= self.insert(cx, &id, seen, is_duplicate);
            names.push((!is_repeat).then_some(id.name));
        }
        // Most servers mean "no more" by an empty cursor, and some fail if they get it back.
        let next_cursor = next.filter(|cursor| *cursor != "" || expects_more(&cx.policy, listing));
        let epoch = self[kind].epoch;
        let is_whole = *listing.epoch.get_or_insert(epoch) == epoch && next_cursor.is_none() && !listing.is_partial;
        if is_whole {
            changes_view |= self.finish_list(cx, listing);
        }
        // Each submission is written to disk, so the middle pages of a long list are submitted at its end.
        if next_cursor.is_none() || listing.is_partial || is_first {
            let all: Vec<_> = listing.names.keys().cloned().collect();
            self.submit_for_review(cx, kind, &all, &|name| is_whole || listing.names.contains_key(name), None);
        }
        Ok(Page { names, next_cursor, changes_view })
    }

    /// Forgets the items that a whole list did not hold, and the duplicates that it held only once.
    /// True if that changes what the client would see.
    fn finish_list(&mut self, cx: &mut GuardContext, listing: &Listing) -> bool {
        let kind = listing.list.kind;
        self[kind].listed = Some(cx.now);
        let gone = self[kind].items.extract_if(.., |name, _| !listing.names.contains_key(name));
        let mut changes_view = gone.filter(|(_, item)| !item.is_withheld()).count() > 0;
        let is_notice = |name: &str| kind == ItemType::Tool && name.eq_ignore_ascii_case(NOTICE_TOOL);
        let is_unique = |name: &String| !is_notice(name) && listing.names.get(name).is_some_and(Option::is_some);
        let cleared = self[kind].items.iter().filter(|(name, item)| item.is_duplicate() && is_unique(name));
        for (id, seen) in cleared.map(|(name, item)| (ItemId::new(kind, name), item.seen.clone())).collect::<Vec<_>>() {
            changes_view |= self.insert(cx, &id, seen, false);
        }
        let removals = self.removals(&cx.policy, kind);
        for removal in removals.iter().filter(|removal| !self[kind].missing.contains(&removal.id.name)) {
            cx.record(&Event::Definition {
                item: &removal.id,
                decision: Decision::Report,
                reason: Reason::Removed,
                approved: removal.approved.as_ref().map(Definition::digest),
                seen: None,
                grades: [].into(),
            });
        }
        self[kind].missing = removals.into_iter().map(|removal| removal.id.name).collect();
        changes_view
    }
}

fn expects_more(policy: &Policy, listing: &Listing) -> bool {
    let mut pinned = policy.pins.items.iter().filter(|(id, pin)| id.kind == listing.list.kind && !pin.optional);
    policy.is_live(listing.list.kind) || pinned.any(|(id, _)| !listing.names.contains_key(&id.name))
}
