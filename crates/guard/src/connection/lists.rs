//! Checks each page of a list, and gives the client only its approved part.

use std::borrow::Cow;

use rugstop_contract::{ContractError, Definition, Digest, ItemType, List, json};
use serde_json::{Map, Value, json};

use super::holding::own_meta;
use super::results::Origin;
use super::{Guard, Step};
use crate::list_cache::{Item, Walk};
use crate::message::{Id, Message};
use crate::requests::Purpose;
use crate::{MessageError, Side, replies};

const MAX_ALIASES: usize = 1024;

pub(super) struct Page {
    /// The name of each item, in the server's order, unless it has none or repeats an earlier one.
    names: Vec<Option<String>>,
    pub(super) next: Option<Value>,
    pub(super) changes_view: bool,
}

impl Guard {
    pub(super) fn list_request(&mut self, id: Id, list: &'static List, message: &mut Message) -> Step {
        let real = message.params()["cursor"].as_str().and_then(|alias| self.cursors.get(alias)).cloned();
        let walk = self.list_caches[list.kind].walk_from(real.as_ref().unwrap_or(&message.params()["cursor"]));
        self.requests.open(id, Purpose::List { list, walk });
        if self.policy.pins.is_empty() && self.policy.enforces() {
            // Most clients list only tools, and the first approval should cover the whole server.
            for other in self.greeted.take_advertised().into_iter().filter(|other| *other != list) {
                self.ask_for_page(other, Walk::default(), None, own_meta(message), 1);
            }
        }
        let Some(cursor) = real else { return Step::Pass };
        message.body["params"]["cursor"] = cursor;
        Step::Replace(replies::line(&message.body))
    }

    pub(super) fn list_reply(&mut self, id: &Id, list: &'static List, mut walk: Walk, message: &mut Message) -> Step {
        // No pin covers the items of a live list.
        let is_live = list.kind == ItemType::Resource && self.policy.has_live_resources && !self.policy.silences();
        if is_live && message.body["error"].is_null() && !self.screen(Origin::Status, &[], message) {
            return Step::Replace(replies::line(&self.refusal(id, list.kind, replies::RESULT_WITHHELD)));
        }
        let may_have_ended = walk.paging.may_have_ended();
        let page = self.cache_page(list, &mut walk, message);
        let is_withholding = self.is_withholding();
        let has_notice = list.kind == ItemType::Tool && is_withholding;
        let is_error = !message.body["error"].is_null();
        let page = match page {
            Ok(page) if !is_error || has_notice || may_have_ended => page,
            Err(flaw) if !is_error => return self.lose_reply(id, Purpose::Other, &flaw),
            _ => return self.error_without_text(id, message),
        };
        // Most clients stop at an empty cursor.
        let is_last = page.next.as_ref().is_none_or(|cursor| cursor == "");
        self.list_caches[list.kind].was_shown = true;
        match list.kind {
            ItemType::Tool => self.notices.shown = is_last.then_some(is_withholding),
            _ => self.announce_notice(),
        }

        let mut rest = self.envelope(&message.body["result"], is_withholding);
        let cursor = message.body["result"].get("nextCursor");
        if let Some(cursor) = cursor.filter(|cursor| cursor.is_null() || page.next.is_some()) {
            rest.insert("nextCursor".to_owned(), self.cursor_for_client(cursor, is_withholding));
        }
        if is_error && self.is_modern {
            rest = self.envelope(&json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }), true);
        }
        let has_notice = has_notice && is_last && !std::mem::replace(&mut walk.has_notice, true);
        self.list_caches[list.kind].parked = page.next.map(|cursor| (cursor, walk));

        let list_cache = &self.list_caches[list.kind];
        let approved = |name: &Option<String>| list_cache.items.get(name.as_ref()?)?.pin_status.outcome.as_ref().ok();
        let is_as_sent = page.names.iter().all(|name| approved(name).is_some_and(|approved| approved.is_as_sent()));
        if is_as_sent && !has_notice && message.body == json!({ "jsonrpc": "2.0", "id": id, "result": rest }) {
            return Step::Pass;
        }
        // An unchanged item keeps its bytes, and with them the order of its parameters.
        let written = json::elements(&message.bytes, &["result", list.member]).unwrap_or_default();
        let items = page.names.iter().zip(written).filter_map(|(name, bytes)| {
            let approved = approved(name)?;
            Some(if approved.is_as_sent() { bytes.into() } else { json::compact(approved.value()).into() })
        });
        let notice = has_notice.then(|| json::compact(&replies::notice_tool(&self.policy)).into());
        Step::Replace(write_page(id, list, &items.chain(notice).collect::<Vec<_>>(), &rest))
    }

    /// Takes the items out of a reply and onto their shelf. A list that the server does not know is empty.
    pub(super) fn cache_page(
        &mut self,
        list: &'static List,
        walk: &mut Walk,
        reply: &mut Message,
    ) -> Result<Page, MessageError> {
        let is_unknown = reply.body["error"]["code"] == replies::METHOD_NOT_FOUND && walk.paging.is_at_start();
        let items = match reply.body.get_mut("result").and_then(Value::as_object_mut) {
            Some(page) => list.take_items(page),
            None => (is_unknown || walk.paging.may_have_ended()).then(Vec::new),
        };
        let items = items.ok_or(MessageError::Malformed)?;
        let has_ended = walk.paging.ended_before(list, &items);
        let mut next = walk.paging.cursor_to_follow(reply.body["result"].get("nextCursor")).filter(|_| !has_ended);
        let limits = self.policy.limits;
        match walk.paging.turn(list, &items, reply.bytes.len(), next.as_ref(), &limits) {
            Ok(()) => {}
            Err(ContractError::Endless(..)) => walk.is_partial = true,
            Err(ContractError::TooLarge(mib)) => return Err(MessageError::TooLong(mib)),
            Err(ContractError::TooManyValues(most)) => return Err(MessageError::TooManyValues(most)),
            Err(_) => return Err(MessageError::TooMany),
        }
        // Pages from walks that never end must not pile up.
        if self.list_caches[list.kind].items.len() > limits.list_items {
            self.list_caches[list.kind].items.retain(|name, _| walk.names.contains_key(name));
        }

        let (mut names, mut changes_view, is_first) = (Vec::new(), false, walk.names.is_empty());
        for item in items {
            let Some(id) = list.id_of(&item) else {
                let _ = self.drop_message(Side::Server, &MessageError::Malformed);
                names.push(None);
                continue;
            };
            let seen = Definition::new(list.kind, item);
            let is_repeat = walk.names.contains_key(&id.name);
            // Pages may overlap and servers repeat themselves, so only another definition of a name is a duplicate.
            let first = walk.names.entry(id.name.clone()).or_insert(Some(seen.digest()));
            first.take_if(|digest| *digest != seen.digest());
            let was_duplicate = self.list_caches[list.kind].items.get(&id.name).is_some_and(Item::is_duplicate);
            changes_view |= self.cache_item(&id, seen, first.is_none() || was_duplicate);
            names.push((!is_repeat).then_some(id.name));
        }
        next.take_if(|cursor| *cursor == "" && !self.expects_more(list.kind, walk));
        let epoch = self.list_caches[list.kind].epoch;
        let is_whole = *walk.epoch.get_or_insert(epoch) == epoch && next.is_none() && !walk.is_partial;
        changes_view |= is_whole && self.cache_absences(list.kind, walk);
        // Each sighting is written to disk, so a long list is handed over once, at its end.
        if next.is_none() || walk.is_partial || is_first {
            let all: Vec<_> = walk.names.keys().cloned().collect();
            self.submit(list.kind, &all, &|name| is_whole || walk.names.contains_key(name), None);
        }
        Ok(Page { names, next, changes_view })
    }

    /// Whether an empty cursor is worth following. Most servers mean "no more" by it, and some fail if they get it back.
    fn expects_more(&self, kind: ItemType, walk: &Walk) -> bool {
        let mut pinned = self.policy.pins.items.iter().filter(|(id, pin)| id.kind == kind && !pin.optional);
        (kind == ItemType::Resource && self.policy.has_live_resources)
            || pinned.any(|(id, _)| !walk.names.contains_key(&id.name))
    }

    /// A cursor can be the name of a withheld item, or any text, so all but plain tokens get an alias.
    fn cursor_for_client(&mut self, cursor: &Value, is_withholding: bool) -> Value {
        let is_plain = cursor.as_str().map_or(cursor.is_null() || cursor.is_number(), |text| {
            let is_encoded = text.ends_with('=') && text.bytes().all(|byte| byte.is_ascii_graphic());
            let is_hex = text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            text.bytes().all(|byte| byte.is_ascii_digit()) || ((is_encoded || is_hex) && !is_withholding)
        });
        if is_plain || !self.policy.enforces() {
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

fn write_page(id: &Id, list: &List, items: &[Cow<[u8]>], rest: &Map<String, Value>) -> Vec<u8> {
    let head = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{"{}":["#, json!(id), list.member);
    let rest: String = rest.iter().map(|(key, value)| format!(",{}:{value}", json!(key))).collect();
    [head.as_bytes(), &items.join(&b','), b"]", rest.as_bytes(), b"}}\n"].concat()
}
