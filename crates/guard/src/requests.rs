//! The requests that the server has yet to answer. A reply is read as what was asked for, or not at all.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use rugstop_contract::{Digest, ItemId, List};
use serde_json::Value;

use crate::list_cache::Walk;
use crate::message::Id;

const MAX_ABANDONED: usize = 256;
/// Far above any client's counter, and still a 32-bit integer, which is all that some servers take.
const FIRST_OWN_ID: u64 = 2_000_000_000;

pub(crate) enum Purpose {
    Greeting {
        is_modern: bool,
    },
    List {
        list: &'static List,
        walk: Walk,
    },
    OwnList {
        list: &'static List,
        walk: Walk,
        meta: Option<Value>,
        round: usize,
    },
    Call(Call),
    /// A task's state or result, with the tool that started it.
    Task(ItemId),
    /// `subscriptions/listen`, which stays open.
    Subscription,
    Other,
}

pub(crate) struct Call {
    pub(crate) number: u64,
    pub(crate) item: ItemId,
    pub(crate) sent: Instant,
    /// Its result may be pinned.
    pub(crate) is_read: bool,
    /// In the stateless revision, what tells a repetition of it.
    pub(crate) identity: Option<Digest>,
    /// It took an approval or a part of a budget, which a repetition must not take again.
    pub(crate) has_paid: bool,
}

#[derive(Default)]
pub(crate) struct Requests {
    open: HashMap<Id, Purpose>,
    /// Nobody waits for these, but an honest server may still answer them.
    abandoned: VecDeque<(Id, Purpose)>,
    own_ids: u64,
}

impl Requests {
    /// Also true of a cancelled list or greeting, whose late reply must not pass for another's.
    pub(crate) fn is_open(&self, id: &Id) -> bool {
        let mut checked =
            self.abandoned.iter().filter(|(_, purpose)| !matches!(purpose, Purpose::Other | Purpose::Task(_)));
        self.open.contains_key(id) || checked.any(|(abandoned, _)| abandoned == id)
    }

    pub(crate) fn open(&mut self, id: Id, purpose: Purpose) {
        self.open.insert(id, purpose);
    }

    pub(crate) fn close(&mut self, id: &Id) -> Option<Purpose> {
        self.open.remove(id).or_else(|| {
            let position = self.abandoned.iter().position(|(abandoned, _)| abandoned == id)?;
            self.abandoned.remove(position).map(|(_, purpose)| purpose)
        })
    }

    pub(crate) fn abandon(&mut self, id: Id, purpose: Purpose) {
        self.abandoned.truncate(MAX_ABANDONED - 1);
        self.abandoned.push_front((id, purpose));
    }

    pub(crate) fn drain(&mut self) -> Vec<(Id, Purpose)> {
        self.open.drain().collect()
    }

    /// How many replies the client is waiting for.
    pub(crate) fn awaited(&self) -> usize {
        self.open.values().filter(|purpose| !matches!(purpose, Purpose::OwnList { .. } | Purpose::Subscription)).count()
    }

    pub(crate) fn own_id(&mut self) -> Id {
        loop {
            self.own_ids += 1;
            let id = Id::number(FIRST_OWN_ID + self.own_ids);
            if !self.is_open(&id) {
                return id;
            }
        }
    }
}
