//! Keeps calls in order while the guard fetches the list that is needed to check them.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use rugstop_contract::ItemType;

use crate::context::GuardContext;
use crate::message::{Id, Message};
use crate::pager;

/// How long an idle server may take over one page.
const TIMEOUT: Duration = Duration::from_secs(15);
/// The same for a server that is still starting, or that may be working on one request at a time.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

/// The calls that wait for a list.
#[derive(Default)]
pub(crate) struct CallQueue {
    calls: VecDeque<QueuedCall>,
    ids: HashSet<Id>,
    bytes: usize,
    awaited: Option<AwaitedPage>,
}

pub(super) struct QueuedCall {
    pub(super) id: Id,
    pub(super) message: Message<'static>,
    /// The lists that were fetched while it waited.
    pub(super) listed: Vec<ItemType>,
}

struct AwaitedPage {
    id: Id,
    kind: ItemType,
    since: Instant,
    timeout: Duration,
}

impl CallQueue {
    pub(crate) fn len(&self) -> usize {
        self.calls.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn contains(&self, id: &Id) -> bool {
        self.ids.contains(id)
    }

    /// Calls of one kind keep their order, but a slow list of resources holds up no tool.
    pub(super) fn has_call_like(&self, message: &Message) -> bool {
        let kind = message.method().split('/').next();
        self.calls.iter().rev().any(|call| call.message.method().split('/').next() == kind)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.awaited.is_some()
    }

    pub(crate) fn waits_for(&self, page: &Id) -> bool {
        self.awaited.as_ref().is_some_and(|awaited| awaited.id == *page)
    }

    pub(super) fn push_back(&mut self, id: Id, message: Message<'static>) {
        self.insert(self.len(), QueuedCall { id, message, listed: Vec::new() });
    }

    pub(super) fn remove(&mut self, position: usize) -> Option<QueuedCall> {
        let call = self.calls.remove(position)?;
        self.bytes -= call.message.bytes.len();
        self.ids.remove(&call.id);
        Some(call)
    }

    /// True if the call was in the queue.
    pub(super) fn cancel(&mut self, id: &Id) -> bool {
        let position = self.calls.iter().position(|call| call.id == *id);
        position.and_then(|position| self.remove(position)).is_some()
    }

    pub(crate) fn drain(&mut self) -> Vec<Id> {
        std::mem::take(self).calls.into_iter().map(|call| call.id).collect()
    }

    /// Puts a call back at the front, and asks the server for the list that it needs.
    pub(super) fn wait_for_list(&mut self, cx: &mut GuardContext, call: QueuedCall, kind: ItemType) {
        self.awaited = None;
        if let Some(list) = kind.list() {
            let id = pager::request_own_list(cx, list, &call.message);
            self.awaited = Some(AwaitedPage { id, kind, since: cx.now, timeout: TIMEOUT });
        }
        self.insert(0, call);
    }

    pub(crate) fn wait_for_next_page(&mut self, page: &Id, next: Id, now: Instant) {
        if let Some(awaited) = self.awaited.as_mut().filter(|awaited| awaited.id == *page) {
            awaited.id = next;
            awaited.since = now;
        }
    }

    /// False if the calls were not waiting for this page.
    pub(super) fn stop_waiting_for(&mut self, page: &Id) -> bool {
        let Some(awaited) = self.awaited.take_if(|awaited| awaited.id == *page) else { return false };
        for call in &mut self.calls {
            call.listed.push(awaited.kind);
        }
        true
    }

    /// Abandons the request for the awaited page if it has timed out, and returns its id.
    pub(crate) fn abandon_overdue_page(&mut self, cx: &mut GuardContext, has_heard_server: bool) -> Option<Id> {
        let awaited = self.awaited.as_mut()?;
        if !has_heard_server || cx.requests.awaited() > 0 {
            awaited.timeout = BUSY_TIMEOUT;
        }
        if cx.now.saturating_duration_since(awaited.since) <= awaited.timeout {
            return None;
        }
        if let Some(purpose) = cx.requests.close(&awaited.id) {
            cx.requests.abandon(awaited.id.clone(), purpose);
        }
        Some(awaited.id.clone())
    }

    fn insert(&mut self, position: usize, call: QueuedCall) {
        self.bytes += call.message.bytes.len();
        self.ids.insert(call.id.clone());
        self.calls.insert(position, call);
    }
}
