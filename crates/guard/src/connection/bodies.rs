//! Verifies instructions as they are read: skills, app pages, and whatever else has a pinned body.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rugstop_contract::{Definition, Digest, ItemId, ItemType, body};
use serde_json::Value;

use super::Guard;
use crate::requests::Purpose;
use crate::{Decision, Event, Reason};

impl Guard {
    pub(super) fn has_pinned_contents(&self, uri: &str) -> bool {
        self.policy.pins.items.contains_key(&ItemId::new(ItemType::Contents, uri))
            || self.listed_digests(uri).next().is_some()
    }

    /// Returns the members of the result that are just as a person approved them.
    pub(super) fn check_body(&mut self, purpose: &Purpose, result: &Value) -> Result<Vec<String>, Reason> {
        let Purpose::Call(crate::requests::Call { item, is_read: true, .. }) = purpose else { return Ok(Vec::new()) };
        // An error, or a question for the user, is no body.
        let has_body = ["contents", "messages", "skill", "uri"].iter().any(|member| result.get(member).is_some());
        if !has_body && (result.is_null() || result["resultType"] == "input_required") {
            return Ok(Vec::new());
        }
        let pins = &self.policy.pins;
        let (kind, value) = match item.kind {
            ItemType::Skill => (ItemType::Skill, result.get("skill").unwrap_or(result)),
            ItemType::Prompt => (ItemType::Messages, result),
            _ => (ItemType::Contents, result),
        };
        let id = ItemId::new(kind, &item.name);
        let pinned = pins.items.get(item).and_then(|pin| pin.definitions().next()).filter(|_| self.policy.pins_bodies);
        let needs_pin = match kind {
            _ if pins.items.contains_key(&id) => true,
            ItemType::Contents if self.listed_digests(&id.name).next().is_some() => {
                // Only the file's digest was approved, and nobody has read its text.
                return self.check_digests(&id, result).map(|()| Vec::new());
            }
            ItemType::Contents => body::is_instructions(&id.name) || pinned.is_some(),
            ItemType::Messages => pinned.is_some_and(|prompt| body::takes_no_arguments(prompt.value())),
            _ => true,
        };
        if !needs_pin {
            return Ok(Vec::new());
        }
        let (mut value, is_wrapped) = (value.clone(), kind == ItemType::Skill && result.get("skill").is_some());
        value.as_object_mut().into_iter().filter(|_| !is_wrapped).for_each(body::drop_envelope);
        let members = || value.as_object().into_iter().flat_map(|members| members.keys().cloned()).collect();
        let verified = if is_wrapped { vec!["skill".to_owned()] } else { members() };
        // A client can ask for any number of them.
        if self.list_caches[kind].items.len() >= self.policy.limits.list_items {
            self.list_caches[kind].items.clear();
        }
        self.cache_item(&id, Definition::new(kind, value), false);
        self.submit(kind, std::slice::from_ref(&id.name), &|name| name == id.name, None);
        self.announce_notice();
        match self.list_caches[kind].items.get(&id.name).map(|item| &item.pin_status.outcome) {
            Some(Ok(approved)) if approved.is_as_sent() => Ok(verified),
            Some(Err(reason)) => Err(*reason),
            _ => Err(Reason::Changed),
        }
    }

    /// What the approved entries of the skills extension say that this file hashes to.
    fn listed_digests<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = &'a Value> {
        let skills = self.policy.pins.items.iter().filter(|(id, _)| id.kind == ItemType::Skill);
        let files =
            skills.flat_map(|(_, pin)| pin.definitions()).filter_map(|entry| entry.value()["resources"].as_array());
        files.flatten().filter(move |file| file["uri"] == uri).map(|file| &file["digest"])
    }

    fn check_digests(&mut self, id: &ItemId, result: &Value) -> Result<(), Reason> {
        let digest_of = |block: &Value| match (block.get("text"), block.get("blob")) {
            (Some(text), None) => Some(Digest::of_bytes(text.as_str()?.as_bytes())),
            (None, Some(blob)) => Some(Digest::of_bytes(&BASE64_STANDARD.decode(blob.as_str()?).ok()?)),
            _ => None,
        };
        let seen = match result["contents"].as_array().map(Vec::as_slice) {
            Some([only]) => digest_of(only),
            _ => None,
        };
        if seen.is_some_and(|seen| self.listed_digests(&id.name).any(|listed| *listed == seen.to_string())) {
            return Ok(());
        }
        let (decision, reason) = (Decision::Withhold, Reason::Changed);
        self.record(&Event::Definition { item: id, decision, reason, approved: None, seen, grades: [].into() });
        Err(reason)
    }
}
