//! Holds calls, in order, while the guard lists for itself what they use.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use rugstop_contract::{ItemType, List, meta};
use serde_json::{Value, json};

use super::{Guard, Step};
use crate::Side;
use crate::list_cache::Walk;
use crate::message::{Id, Message};
use crate::requests::Purpose;

/// How long a server that has nothing else to do may take over one page.
const TIMEOUT: Duration = Duration::from_secs(15);
const LONG_TIMEOUT: Duration = Duration::from_secs(120);
/// How often a list is begun when the server keeps announcing changes between its pages.
const MAX_ROUNDS: usize = 3;

struct Held {
    id: Id,
    message: Message<'static>,
    listed: Vec<ItemType>,
}

struct Asked {
    id: Id,
    kind: ItemType,
    since: Instant,
    is_excused: bool,
}

#[derive(Default)]
pub(super) struct Holding {
    calls: VecDeque<Held>,
    ids: HashSet<Id>,
    bytes: usize,
    /// The page that the calls are waiting for.
    asked: Option<Asked>,
}

impl Holding {
    pub(super) fn has(&self, id: &Id) -> bool {
        !self.calls.is_empty() && self.ids.contains(id)
    }

    pub(super) fn waits_for(&self, page: &Id) -> bool {
        self.asked.as_ref().is_some_and(|asked| asked.id == *page)
    }

    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn drain(&mut self) -> Vec<Id> {
        std::mem::take(self).calls.into_iter().map(|held| held.id).collect()
    }

    fn insert(&mut self, position: usize, held: Held) {
        self.bytes += held.message.bytes.len();
        self.ids.insert(held.id.clone());
        self.calls.insert(position, held);
    }

    fn remove(&mut self, position: usize) -> Option<Held> {
        let held = self.calls.remove(position)?;
        self.bytes -= held.message.bytes.len();
        self.ids.remove(&held.id);
        Some(held)
    }
}

impl Guard {
    pub(super) fn call_or_hold(&mut self, id: Id, message: &mut Message) -> Step {
        // A slow list of resources holds up no tool, and calls of one kind keep their order.
        let kind = |message: &Message| message.method().split('/').next().map(str::to_owned);
        if !self.holding.calls.iter().rev().any(|held| kind(&held.message) == kind(message))
            && let Ok(step) = self.call(&id, message, &[])
        {
            return step;
        }
        self.holding.insert(self.holding.len(), Held { id, message: message.take(), listed: Vec::new() });
        self.release_held();
        Step::Stop
    }

    pub(super) fn cancel_held(&mut self, id: &Id) -> bool {
        let position = self.holding.calls.iter().position(|held| held.id == *id);
        position.and_then(|position| self.holding.remove(position)).is_some()
    }

    pub(super) fn release_held(&mut self) {
        if self.holding.asked.is_some() && self.policy.enforces() {
            return;
        }
        while let Some(mut held) = self.holding.remove(0) {
            match self.call(&held.id, &mut held.message, &held.listed) {
                Ok(step) => self.verdict.to_server.extend(step.line(held.message)),
                Err(kind) => {
                    let meta = own_meta(&held.message);
                    self.holding.insert(0, held);
                    let id = kind.list().map(|list| self.ask_for_page(list, Walk::default(), None, meta, 1));
                    self.holding.asked = id.map(|id| Asked { id, kind, since: self.now, is_excused: false });
                    return;
                }
            }
        }
    }

    pub(super) fn ask_for_page(
        &mut self,
        list: &'static List,
        walk: Walk,
        cursor: Option<Value>,
        meta: Option<Value>,
        round: usize,
    ) -> Id {
        let id = self.requests.own_id();
        let params = [("cursor", cursor), ("_meta", meta.clone())].into_iter();
        let params: Value = params.filter_map(|(name, value)| Some((name, value?))).collect();
        self.send(Side::Server, &json!({ "jsonrpc": "2.0", "id": id, "method": list.method, "params": params }));
        self.requests.open(id.clone(), Purpose::OwnList { list, walk, meta, round });
        id
    }

    pub(super) fn own_list_reply(
        &mut self,
        id: &Id,
        list: &'static List,
        mut walk: Walk,
        meta: Option<Value>,
        round: usize,
        message: &mut Message,
    ) {
        let page = self.cache_page(list, &mut walk, message).ok().filter(|_| !walk.is_partial);
        if page.as_ref().is_some_and(|page| page.changes_view) && self.list_caches[list.kind].was_shown {
            self.announce(list.kind);
        }
        self.announce_notice();
        let is_outdated = walk.epoch != Some(self.list_caches[list.kind].epoch);
        let next = match page.map(|page| page.next) {
            Some(Some(cursor)) => self.ask_for_page(list, walk, Some(cursor), meta, round),
            Some(None) if is_outdated && round < MAX_ROUNDS => {
                self.ask_for_page(list, Walk::default(), None, meta, round + 1)
            }
            _ => return self.own_list_ended(id),
        };
        if let Some(asked) = self.holding.asked.as_mut().filter(|asked| asked.id == *id) {
            (asked.id, asked.since) = (next, self.now);
        }
    }

    pub(super) fn own_list_ended(&mut self, id: &Id) {
        if let Some(asked) = self.holding.asked.take_if(|asked| asked.id == *id) {
            self.holding.calls.iter_mut().for_each(|held| held.listed.push(asked.kind));
            self.release_held();
        }
    }

    pub(super) fn give_up_on_late_list(&mut self) {
        let Some(asked) = &mut self.holding.asked else { return };
        // A server that is still starting, or works on one request at a time, is given longer.
        asked.is_excused |= !self.has_heard_server || self.requests.awaited() > 0;
        if self.now.saturating_duration_since(asked.since) > if asked.is_excused { LONG_TIMEOUT } else { TIMEOUT } {
            let id = asked.id.clone();
            if let Some(purpose) = self.requests.close(&id) {
                self.requests.abandon(id.clone(), purpose);
            }
            self.own_list_ended(&id);
        }
    }
}

/// In the stateless revision the guard asks as the client does, so that it is shown the same list.
pub(super) fn own_meta(request: &Message) -> Option<Value> {
    let theirs = &request.params()["_meta"];
    theirs.get(meta::PROTOCOL_VERSION)?;
    let keys = [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO].into_iter();
    Some(keys.filter_map(|key| Some((key, theirs.get(key)?.clone()))).collect())
}
