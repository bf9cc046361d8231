//! Decides whether the pins allow a call to use an item.

use std::time::{Duration, Instant};

use rugstop_contract::{Definition, ItemId, ItemType, body};
use serde_json::Value;

use super::{Catalog, bodies};
use crate::context::GuardContext;
use crate::{Reason, template};

/// A server need not announce a change, so a call after this long has its definition checked again.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

/// Whether the pins allow the use of an item.
pub(crate) enum Access {
    /// Allowed, by this pinned definition if there is one.
    Allow(Option<Definition>),
    Refuse(Reason),
    /// The guard must first fetch this list.
    NeedsList(ItemType),
}

impl Catalog {
    /// `listed` are the lists that the guard has already fetched for this call.
    pub(crate) fn access(&self, cx: &GuardContext, id: &ItemId, listed: &[ItemType]) -> Access {
        let policy = &cx.policy;
        if let Some(reason) = policy.block_reason() {
            return Access::Refuse(reason);
        } else if id.kind == ItemType::Skill && !policy.withholds_all() {
            // A skill is checked when it arrives, since the list need not hold it.
            return Access::Allow(policy.pinned(id).cloned());
        } else if id.kind != ItemType::Resource || policy.pins.items.contains_key(id) || policy.withholds_all() {
            return self.access_by_list(cx, id, listed);
        } else if self.links.contains(&id.name) || self.is_tool_app(&id.name) || bodies::is_pinned(policy, &id.name) {
            return Access::Allow(None);
        }
        let templates = policy.pins.items.keys().filter(|pinned| pinned.kind == ItemType::Template);
        let mut refusal = None;
        for template in templates.filter(|template| template::matches(&template.name, &id.name)) {
            match self.access_by_list(cx, template, listed) {
                Access::Refuse(reason) => refusal = Some(reason),
                access => return access,
            }
        }
        match refusal {
            Some(reason) if !policy.has_live_resources => Access::Refuse(reason),
            _ => self.access_by_list(cx, id, listed),
        }
    }

    /// Whether this resource is withheld, and no link or template allows it either.
    pub(crate) fn refuses_resource(&self, cx: &GuardContext, uri: &Value) -> bool {
        let id = ItemId::new(ItemType::Resource, uri.as_str().unwrap_or_default());
        self.is_withheld(id.kind, &id.name) && matches!(self.access(cx, &id, &[id.kind]), Access::Refuse(_))
    }

    fn access_by_list(&self, cx: &GuardContext, id: &ItemId, listed: &[ItemType]) -> Access {
        let (policy, list) = (&cx.policy, &self[id.kind]);
        // In observe mode the guard sends no requests, and goes by what it has seen.
        let can_list = policy.enforces() && !listed.contains(&id.kind);
        let is_expected = || policy.pins.items.contains_key(id) || policy.is_live(id.kind);
        let is_stale = |time: Option<Instant>| time.is_none_or(|time| cx.now.duration_since(time) >= TRUSTED_FOR);
        match list.items.get(&id.name).filter(|item| item.verified.is_some()) {
            Some(item) if can_list && is_stale(item.verified) => Access::NeedsList(id.kind),
            Some(item) if policy.enforces() && is_stale(item.verified) => Access::Refuse(Reason::Unverified),
            Some(item) => match &item.status.outcome {
                Ok(approved) => Access::Allow(approved.pinned().cloned()),
                Err(reason) => Access::Refuse(*reason),
            },
            None if can_list && (is_expected() || is_stale(list.listed)) => Access::NeedsList(id.kind),
            None if policy.withholds_all() => Access::Refuse(Reason::Unpinned),
            None if !is_expected() => Access::Refuse(Reason::New),
            None if list.listed.is_some() => Access::Refuse(Reason::Removed),
            None if policy.enforces() => Access::Refuse(Reason::Unverified),
            None => Access::Allow(policy.pinned(id).cloned()),
        }
    }

    /// An approved tool may name the page that shows its results, which no list has to hold.
    fn is_tool_app(&self, uri: &str) -> bool {
        let mut tools = self[ItemType::Tool].items.values().flat_map(|item| &item.status.outcome);
        tools.any(|tool| body::apps_of(tool.value()).any(|app| app == uri))
    }
}
