//! The requests that the server has yet to answer. A reply to any other id is dropped.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

use rugstop_contract::{Digest, ItemId, List, Paging};
use serde_json::Value;

use crate::message::Id;
use crate::sightings::Request;

const MAX_ABANDONED: usize = 256;
/// Far above any client's counter, and still a 32-bit integer, which is all that some servers take.
const FIRST_OWN_ID: u64 = 2_000_000_000;

/// What a request asked for, which decides how its reply is checked.
pub(crate) enum Purpose {
    Handshake {
        is_stateless: bool,
    },
    List(Listing),
    OwnList(OwnListing),
    Call(SentCall),
    /// A task's state or result, with the tool that started it.
    Task(ItemId),
    /// `subscriptions/listen`, which stays open.
    Subscription,
    Other,
}

/// One pass through the pages of a list.
pub(crate) struct Listing {
    pub(crate) list: &'static List,
    pub(crate) paging: Paging,
    /// The digest of each item so far, or `None` for a name that two definitions claim.
    pub(crate) names: BTreeMap<String, Option<Digest>>,
    /// It began in the middle, or passed a limit, so it cannot show that an item is gone.
    pub(crate) is_partial: bool,
    /// One of its pages has given the client `rugstop_notice`.
    pub(crate) has_notice: bool,
    /// The cache's epoch at its first page.
    pub(crate) epoch: Option<u64>,
}

/// A listing that the guard makes for itself.
pub(crate) struct OwnListing {
    pub(crate) listing: Listing,
    pub(crate) meta: Option<Value>,
    pub(crate) attempt: usize,
}

/// A call that was forwarded to the server.
pub(crate) struct SentCall {
    pub(crate) number: u64,
    pub(crate) item: ItemId,
    pub(crate) request: Request,
    pub(crate) sent: Instant,
    /// Its result may be pinned.
    pub(crate) is_read: bool,
    /// In the stateless revision, what identifies a repetition of it.
    pub(crate) identity: Option<Digest>,
    /// It used an approval or a part of a budget, which a repetition must not use again.
    pub(crate) is_charged: bool,
}

/// The open requests, by id.
#[derive(Default)]
pub(crate) struct Requests {
    open: HashMap<Id, Purpose>,
    /// Nobody waits for these, but an honest server may still answer them.
    abandoned: VecDeque<(Id, Purpose)>,
    own_ids: u64,
}

impl Listing {
    pub(crate) fn new(list: &'static List) -> Self {
        Self {
            list,
            paging: Paging::default(),
            names: BTreeMap::new(),
            is_partial: false,
            has_notice: false,
            epoch: None,
        }
    }
}

impl Requests {
    /// Also true of a cancelled list or handshake, whose late reply must not pass for another's.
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
        self.open.values().filter(|purpose| !matches!(purpose, Purpose::OwnList(_) | Purpose::Subscription)).count()
    }

    /// The calls that the server is working on.
    pub(crate) fn calls(&self) -> impl Iterator<Item = &SentCall> {
        self.open.values().filter_map(|purpose| if let Purpose::Call(call) = purpose { Some(call) } else { None })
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
