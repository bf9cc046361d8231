//! Checks what a server says about itself: in its greeting and, in the stateless revision, on every result.

use rugstop_contract::{Capture, Contract, Facts, ItemId, ItemType, List, Revision, meta};
use serde_json::{Map, Value, json};

use super::{Guard, Step};
use crate::message::{Id, Message};
use crate::requests::Purpose;
use crate::{MessageError, replies};

/// Other words in a server's capabilities pass only if they were there when it was pinned.
const STANDARD_CAPABILITIES: [&str; 16] = [
    "tools",
    "prompts",
    "resources",
    "logging",
    "completions",
    "tasks",
    "listChanged",
    "subscribe",
    "list",
    "cancel",
    "requests",
    "call",
    "extensions",
    "io.modelcontextprotocol/tasks",
    "io.modelcontextprotocol/ui",
    "io.modelcontextprotocol/skills",
];

#[derive(Default)]
pub(super) struct Greeted {
    advertised: Vec<&'static List>,
    /// The last `serverInfo` that was found to be approved.
    identity: Option<Value>,
}

impl Greeted {
    pub(super) fn take_advertised(&mut self) -> Vec<&'static List> {
        std::mem::take(&mut self.advertised)
    }

    pub(super) fn forget_identity(&mut self) {
        self.identity = None;
    }
}

impl Guard {
    pub(super) fn greeting_reply(&mut self, id: &Id, is_modern: bool, message: &Message) -> Step {
        if !message.body["error"].is_null() {
            return self.error_without_text(id, message);
        }
        let result = &message.body["result"];
        let revisions_member = if is_modern { "supportedVersions" } else { "protocolVersion" };
        let (Some(members), Some(revisions)) = (result.as_object(), replies::revisions_in(&result[revisions_member]))
        else {
            // Some older servers answer every method with an empty result.
            if is_modern {
                return Step::to_say(
                    &replies::error_without_text(id, &json!({ "code": replies::METHOD_NOT_FOUND })),
                    message,
                );
            }
            return self.lose_reply(id, Purpose::Other, &MessageError::Malformed);
        };
        let mut capture = if is_modern {
            Capture::discovered(members.clone(), Revision::Jul2026.as_str())
        } else {
            self.revision = revisions.as_str().and_then(|name| name.parse().ok());
            Capture::initialized(members.clone())
        };
        self.greeted.advertised = List::ALL.iter().filter(|list| capture.advertises(list)).collect();
        let Contract { facts, items } = capture.take_greeting();
        for (id, seen) in items {
            self.cache_item(&id, seen, false);
        }
        self.submit(ItemType::Server, &[ItemId::SERVER.name], &|_| true, self.facts_to_note(&facts));

        let mut allowed = self.approved_greeting(facts.version.as_deref());
        if let Some(mut capabilities) = result.get("capabilities").map(|theirs| self.capabilities_for_client(theirs)) {
            if self.is_withholding() && !capabilities["tools"].is_object() {
                capabilities["tools"] = json!({ "listChanged": true });
            }
            allowed.insert("capabilities".to_owned(), capabilities);
        }
        allowed.insert(revisions_member.to_owned(), revisions);
        if is_modern {
            allowed.remove("serverInfo");
            allowed.extend(self.envelope(result, self.is_withholding()));
        }
        Step::to_say(&json!({ "jsonrpc": "2.0", "id": id, "result": allowed }), message)
    }

    /// The members that any result may have, where they have their proper form and so carry no text.
    pub(super) fn envelope(&mut self, result: &Value, is_withholding: bool) -> Map<String, Value> {
        let kept = |(key, value): (&String, &Value)| {
            let kept = match (key.as_str(), value) {
                ("resultType", _) if value == "complete" => value.clone(),
                ("cacheScope", _) if value == "public" || value == "private" => value.clone(),
                // An approval should not have to wait for a cache.
                ("ttlMs", Value::Number(_)) if is_withholding => 0.into(),
                ("ttlMs", Value::Number(_)) => value.clone(),
                ("_meta", Value::Object(extra)) => {
                    let identity = extra
                        .get(meta::SERVER_INFO)
                        .map(|info| self.identity_for_client(info).unwrap_or_else(|| info.clone()));
                    identity.into_iter().map(|info| (meta::SERVER_INFO, info)).collect()
                }
                _ => return None,
            };
            Some((key.clone(), kept))
        };
        result.as_object().into_iter().flatten().filter_map(kept).collect()
    }

    /// True if the reply named the server in unapproved words, and no longer does.
    pub(super) fn replace_unapproved_identity(&mut self, reply: &mut Value) -> bool {
        let Some(approved) =
            reply["result"]["_meta"].get(meta::SERVER_INFO).and_then(|info| self.identity_for_client(info))
        else {
            return false;
        };
        reply["result"]["_meta"][meta::SERVER_INFO] = approved;
        true
    }

    /// What must stand in place of this `serverInfo`, unless it is approved.
    fn identity_for_client(&mut self, info: &Value) -> Option<Value> {
        if self.greeted.identity.as_ref() == Some(info) {
            return None;
        }
        let Contract { facts, items } = Contract::greeted(Map::from_iter([("serverInfo".to_owned(), info.clone())]));
        let seen = items.get(&ItemId::SERVER).map(|seen| &seen.value()["serverInfo"]);
        if self.policy.halt().is_none() && self.pinned_greetings().any(|pinned| pinned.get("serverInfo") == seen) {
            self.greeted.identity = Some(info.clone());
            return None;
        }
        self.approved_greeting(facts.version.as_deref()).remove("serverInfo").filter(|approved| approved != info)
    }

    fn pinned_greetings(&self) -> impl Iterator<Item = &Value> {
        let pin = self.policy.pins.items.get(&ItemId::SERVER).filter(|_| self.policy.halt().is_none());
        pin.into_iter().flat_map(|pin| pin.definitions()).map(|definition| definition.value())
    }

    /// The instructions and self-description that the client may have. It always gets a name.
    fn approved_greeting(&self, version: Option<&str>) -> Map<String, Value> {
        let item = self.list_caches[ItemType::Server].items.get(&ItemId::SERVER.name);
        let mut greeting = match item.map(|item| &item.pin_status.outcome) {
            Some(Ok(approved)) => approved.value().as_object().cloned().unwrap_or_default(),
            _ => {
                let mut pinned = self.pinned_greetings().next().and_then(Value::as_object).cloned().unwrap_or_default();
                pinned.retain(|field, value| {
                    field == "serverInfo" || item.is_some_and(|item| item.seen.value().get(field) == Some(value))
                });
                pinned
            }
        };
        let unnamed = || json!({ "name": self.policy.server, "version": "0" });
        if let Value::Object(info) = greeting.entry("serverInfo").or_insert_with(unnamed)
            && let Some(version) = version
        {
            info.entry("version").or_insert(version.into());
        }
        greeting
    }

    /// The guard announces approvals itself, so every list can change.
    fn capabilities_for_client(&self, theirs: &Value) -> Value {
        let pinned = if self.policy.silences() { &Value::Null } else { &self.policy.pins.facts.capabilities };
        let mut capabilities = standard_or_pinned(theirs, pinned).filter(Value::is_object).unwrap_or(json!({}));
        for list in List::ALL {
            if let Some(Value::Object(capability)) = capabilities.get_mut(list.capability) {
                capability.insert("listChanged".to_owned(), true.into());
            }
        }
        capabilities
    }

    /// A client's revision is no fact about the server, so a pinned server only has its version noted.
    fn facts_to_note(&self, seen: &Facts) -> Option<Facts> {
        let pins = &self.policy.pins;
        if pins.is_empty() {
            return Some(seen.clone());
        }
        (seen.version.is_some() && seen.version != pins.facts.version)
            .then(|| Facts { version: seen.version.clone(), ..pins.facts.clone() })
    }
}

fn standard_or_pinned(value: &Value, pinned: &Value) -> Option<Value> {
    let member = |(key, member): (&String, &Value)| {
        (STANDARD_CAPABILITIES.contains(&key.as_str()) || pinned.get(key).is_some()).then_some(())?;
        Some((key.clone(), standard_or_pinned(member, &pinned[key])?))
    };
    match value {
        Value::Object(members) => Some(members.iter().filter_map(member).collect()),
        _ => (value.is_boolean() || value == pinned).then(|| value.clone()),
    }
}
