//! Verifies instructions as they are read: skills, app pages, and whatever else has a pinned body.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rugstop_contract::{Definition, Digest, ItemId, ItemType, body};
use serde_json::Value;

use super::Catalog;
use crate::context::GuardContext;
use crate::{Decision, Event, Policy, Reason};

impl Catalog {
    /// Checks the result of reading `item`. Returns those of its members that are exactly as a person approved them.
    pub(crate) fn check_body(
        &mut self,
        cx: &mut GuardContext,
        item: &ItemId,
        result: &Value,
    ) -> Result<Vec<String>, Reason> {
        // An error, or a question for the user, has no body.
        let has_body = ["contents", "messages", "skill", "uri"].iter().any(|member| result.get(member).is_some());
        if !has_body && (result.is_null() || result["resultType"] == "input_required") {
            return Ok(Vec::new());
        }
        let kind = match item.kind {
            ItemType::Skill => ItemType::Skill,
            ItemType::Prompt => ItemType::Messages,
            _ => ItemType::Contents,
        };
        let id = ItemId::new(kind, &item.name);
        let pinned = cx.policy.pinned(item).filter(|_| cx.policy.pins_bodies);
        let needs_pin = match kind {
            _ if cx.policy.pins.items.contains_key(&id) => true,
            ItemType::Contents if listed_digests(&cx.policy, &id.name).next().is_some() => {
                // Only the file's digest was approved, so its text must still be scanned.
                return check_digest(cx, &id, result).map(|()| Vec::new());
            }
            ItemType::Contents => body::is_instructions(&id.name) || pinned.is_some(),
            ItemType::Messages => pinned.is_some_and(|prompt| body::takes_no_arguments(prompt.value())),
            _ => true,
        };
        if !needs_pin {
            return Ok(Vec::new());
        }
        let (value, verified) = match (result.get("skill"), result) {
            (Some(skill), _) if kind == ItemType::Skill => (skill.clone(), vec!["skill".to_owned()]),
            (_, Value::Object(members)) => {
                let mut members = members.clone();
                body::drop_envelope(&mut members);
                let names = members.keys().cloned().collect();
                (Value::Object(members), names)
            }
            _ => (result.clone(), Vec::new()),
        };
        // A client can ask for any number of them.
        if self[kind].items.len() >= cx.policy.limits.list_items {
            self[kind].items.clear();
        }
        self.insert(cx, &id, Definition::new(kind, value), false);
        self.submit_for_review(cx, kind, std::slice::from_ref(&id.name), &|name| name == id.name, None);
        self.update_notice_tool(cx);
        match self.item(kind, &id.name).map(|item| &item.status.outcome) {
            Some(Ok(approved)) if approved.is_as_sent() => Ok(verified),
            Some(Err(reason)) => Err(*reason),
            _ => Err(Reason::Changed),
        }
    }
}

/// Whether the contents of this resource, or their digest, are pinned.
pub(super) fn is_pinned(policy: &Policy, uri: &str) -> bool {
    policy.pins.items.contains_key(&ItemId::new(ItemType::Contents, uri))
        || listed_digests(policy, uri).next().is_some()
}

/// The digests that approved skills give for this file.
fn listed_digests<'a>(policy: &'a Policy, uri: &'a str) -> impl Iterator<Item = &'a Value> {
    let skills = policy.pins.items.iter().filter(|(id, _)| id.kind == ItemType::Skill);
    let files = skills.flat_map(|(_, pin)| pin.definitions()).filter_map(|entry| entry.value()["resources"].as_array());
    files.flatten().filter(move |file| file["uri"] == uri).map(|file| &file["digest"])
}

fn check_digest(cx: &mut GuardContext, id: &ItemId, result: &Value) -> Result<(), Reason> {
    let digest_of = |block: &Value| match (block.get("text"), block.get("blob")) {
        (Some(text), None) => Some(Digest::of_bytes(text.as_str()?.as_bytes())),
        (None, Some(blob)) => Some(Digest::of_bytes(&BASE64_STANDARD.decode(blob.as_str()?).ok()?)),
        _ => None,
    };
    let seen = match result["contents"].as_array().map(Vec::as_slice) {
        Some([only]) => digest_of(only),
        _ => None,
    };
    if seen.is_some_and(|seen| listed_digests(&cx.policy, &id.name).any(|listed| *listed == seen.to_string())) {
        return Ok(());
    }
    let (decision, reason) = (Decision::Withhold, Reason::Changed);
    cx.record(&Event::Definition { item: id, decision, reason, approved: None, seen, grades: [].into() });
    Err(reason)
}
