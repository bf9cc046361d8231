//! Checks what a server says about itself: in the handshake and, in the stateless revision, on every result.

use rugstop_contract::{Capture, Contract, ItemId, ItemType, List, Revision, ServerFacts, meta};
use serde_json::{Map, Value, json};

use crate::catalog::Catalog;
use crate::context::GuardContext;
use crate::message::{Id, Message};
use crate::verdict::Step;
use crate::{MessageError, Policy, replies};

/// Any other key in a server's capabilities passes only if it was there when the server was pinned.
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

/// Gives the client only the approved part of the server's description of itself.
#[derive(Default)]
pub(crate) struct Handshake {
    /// The lists that the server says it has.
    advertised: Vec<&'static List>,
    /// The last `serverInfo` that was found to be approved.
    approved_info: Option<Value>,
}

impl Handshake {
    pub(crate) fn take_advertised(&mut self) -> Vec<&'static List> {
        std::mem::take(&mut self.advertised)
    }

    pub(crate) fn forget_server_info(&mut self) {
        self.approved_info = None;
    }

    /// Checks the reply to `initialize`, or with `is_stateless` to `server/discover`.
    pub(crate) fn reply(
        &mut self,
        cx: &mut GuardContext,
        catalog: &mut Catalog,
        id: &Id,
        is_stateless: bool,
        message: &Message,
    ) -> Step {
        if !message.body["error"].is_null() {
            return Step::replace_if_different(&cx.strip_error(id, message), message);
        }
        let result = &message.body["result"];
        let revisions_member = if is_stateless { "supportedVersions" } else { "protocolVersion" };
        let (Some(members), Some(revisions)) = (result.as_object(), replies::revisions_in(&result[revisions_member]))
        else {
            if !is_stateless {
                return cx.reject_reply(id, &MessageError::Malformed);
            }
            // Some older servers answer every method with an empty result.
            let unknown = replies::error_without_text(id, &json!({ "code": replies::METHOD_NOT_FOUND }));
            return Step::replace_if_different(&unknown, message);
        };
        let mut capture = if is_stateless {
            Capture::discovered(members.clone(), Revision::Jul2026.as_str())
        } else {
            cx.client.revision = revisions.as_str().and_then(|name| name.parse().ok());
            Capture::initialized(members.clone())
        };
        self.advertised = List::ALL.iter().filter(|list| capture.advertises(list)).collect();
        let Contract { facts, items } = capture.take_greeting();
        for (id, seen) in items {
            catalog.insert(cx, &id, seen, false);
        }
        let new_facts = facts_to_store(&cx.policy, &facts);
        catalog.submit_for_review(cx, ItemType::Server, &[ItemId::SERVER.name], &|_| true, new_facts);

        let is_withholding = catalog.withholds_any(&cx.policy);
        let mut allowed = approved_description(&cx.policy, catalog, facts.version.as_deref());
        if let Some(offered) = result.get("capabilities") {
            allowed.insert("capabilities".to_owned(), capabilities_for_client(&cx.policy, offered, is_withholding));
        }
        allowed.insert(revisions_member.to_owned(), revisions);
        if is_stateless {
            allowed.remove("serverInfo");
            allowed.extend(self.envelope(cx, catalog, result, is_withholding));
        }
        Step::replace_if_different(&json!({ "jsonrpc": "2.0", "id": id, "result": allowed }), message)
    }

    /// The members that any result may have, where they have their proper form and so carry no text.
    pub(crate) fn envelope(
        &mut self,
        cx: &GuardContext,
        catalog: &Catalog,
        result: &Value,
        is_withholding: bool,
    ) -> Map<String, Value> {
        let mut envelope = Map::new();
        for (key, value) in result.as_object().into_iter().flatten() {
            let kept = match (key.as_str(), value) {
                ("resultType", _) if value == "complete" => value.clone(),
                ("cacheScope", _) if value == "public" || value == "private" => value.clone(),
                // An approval should not have to wait for the client's cache to expire.
                ("ttlMs", Value::Number(_)) if is_withholding => 0.into(),
                ("ttlMs", Value::Number(_)) => value.clone(),
                ("_meta", Value::Object(extra)) => match extra.get(meta::SERVER_INFO) {
                    Some(info) => {
                        let info = self.replacement_for(&cx.policy, catalog, info).unwrap_or_else(|| info.clone());
                        json!({ meta::SERVER_INFO: info })
                    }
                    None => json!({}),
                },
                _ => continue,
            };
            envelope.insert(key.clone(), kept);
        }
        envelope
    }

    /// Replaces an unapproved `serverInfo` in a reply's `_meta`. True if there was one.
    pub(crate) fn replace_server_info(&mut self, cx: &GuardContext, catalog: &Catalog, reply: &mut Value) -> bool {
        let info = reply["result"]["_meta"].get(meta::SERVER_INFO);
        let Some(approved) = info.and_then(|info| self.replacement_for(&cx.policy, catalog, info)) else {
            return false;
        };
        reply["result"]["_meta"][meta::SERVER_INFO] = approved;
        true
    }

    /// What the client gets in place of this `serverInfo`, unless it is approved.
    fn replacement_for(&mut self, policy: &Policy, catalog: &Catalog, info: &Value) -> Option<Value> {
        if self.approved_info.as_ref() == Some(info) {
            return None;
        }
        let Contract { facts, items } = Contract::greeted(Map::from_iter([("serverInfo".to_owned(), info.clone())]));
        let seen = items.get(&ItemId::SERVER).map(|seen| &seen.value()["serverInfo"]);
        if pinned_descriptions(policy).any(|pinned| pinned.get("serverInfo") == seen) {
            self.approved_info = Some(info.clone());
            return None;
        }
        let approved = approved_description(policy, catalog, facts.version.as_deref()).remove("serverInfo");
        approved.filter(|approved| approved != info)
    }
}

fn pinned_descriptions(policy: &Policy) -> impl Iterator<Item = &Value> {
    let pin = policy.pins.items.get(&ItemId::SERVER).filter(|_| policy.block_reason().is_none());
    pin.into_iter().flat_map(|pin| pin.definitions()).map(|definition| definition.value())
}

/// The instructions and `serverInfo` that the client may have. It always gets a name.
fn approved_description(policy: &Policy, catalog: &Catalog, version: Option<&str>) -> Map<String, Value> {
    let item = catalog.item(ItemType::Server, &ItemId::SERVER.name);
    let mut description = match item.map(|item| &item.status.outcome) {
        Some(Ok(approved)) => approved.value().as_object().cloned().unwrap_or_default(),
        _ => {
            let mut pinned = pinned_descriptions(policy).next().and_then(Value::as_object).cloned().unwrap_or_default();
            pinned.retain(|field, value| {
                field == "serverInfo" || item.is_some_and(|item| item.seen.value().get(field) == Some(value))
            });
            pinned
        }
    };
    let unnamed = || json!({ "name": policy.server, "version": "0" });
    if let Value::Object(info) = description.entry("serverInfo").or_insert_with(unnamed)
        && let Some(version) = version
    {
        info.entry("version").or_insert(version.into());
    }
    description
}

/// The guard announces approvals itself, so every list can change. `rugstop_notice` needs the tools capability.
fn capabilities_for_client(policy: &Policy, offered: &Value, is_withholding: bool) -> Value {
    let pinned = if policy.withholds_all() { &Value::Null } else { &policy.pins.facts.capabilities };
    let mut capabilities = standard_or_pinned(offered, pinned).filter(Value::is_object).unwrap_or(json!({}));
    if is_withholding && !capabilities["tools"].is_object() {
        capabilities["tools"] = json!({});
    }
    for list in List::ALL {
        if let Some(Value::Object(capability)) = capabilities.get_mut(list.capability) {
            capability.insert("listChanged".to_owned(), true.into());
        }
    }
    capabilities
}

fn standard_or_pinned(value: &Value, pinned: &Value) -> Option<Value> {
    let Value::Object(members) = value else { return (value.is_boolean() || value == pinned).then(|| value.clone()) };
    let known =
        members.iter().filter(|(key, _)| STANDARD_CAPABILITIES.contains(&key.as_str()) || pinned.get(key).is_some());
    Some(known.filter_map(|(key, member)| Some((key.clone(), standard_or_pinned(member, &pinned[key])?))).collect())
}

/// The revision depends on the client, so for a server that is already pinned only a new version is stored.
fn facts_to_store(policy: &Policy, seen: &ServerFacts) -> Option<ServerFacts> {
    if policy.pins.is_empty() {
        return Some(seen.clone());
    }
    (seen.version.is_some() && seen.version != policy.pins.facts.version)
        .then(|| ServerFacts { version: seen.version.clone(), ..policy.pins.facts.clone() })
}
