//! One server in an inventory: how it is run, and what it was last seen to offer.

use std::collections::{BTreeMap, BTreeSet};

use rugstop_contract::{Capabilities, Concern, Definition, Digest, Finding, ItemId, ItemType, Launch, Pin, ServerPins};
use rugstop_guard::Mode;
use rugstop_inspect::packages::Spec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Resources are left out, since they are mostly one person's own files and rows.
const COMPARED: [ItemType; 5] =
    [ItemType::Server, ItemType::Tool, ItemType::Prompt, ItemType::Template, ItemType::Skill];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Server {
    pub(crate) name: String,
    /// What it is known by on any machine: its package, image or URL, or else its name.
    pub(crate) origin: String,
    pub(crate) lock: String,
    /// As the server last gave it.
    pub(crate) version: Option<String>,
    /// Of its package. Many servers give one version through all their releases.
    pub(crate) release: Option<String>,
    pub(crate) owner: Option<String>,
    pub(crate) clients: BTreeSet<String>,
    /// In every config that starts it. `None` where no config is known.
    pub(crate) wrapped: Option<bool>,
    pub(crate) guard: String,
    pub(crate) mode: Option<Mode>,
    pub(crate) state: String,
    pub(crate) last_seen: Option<String>,
    /// Of the items below. `None` if none is known.
    pub(crate) contract: Option<Digest>,
    pub(crate) tools: Vec<Item>,
    pub(crate) other_items: Vec<Item>,
    pub(crate) capabilities: Capabilities,
    pub(crate) collisions: Vec<Collision>,
    /// `findings`, as `diff` prints them.
    pub(crate) pending: Value,
    #[serde(skip)]
    pub(crate) findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) r#type: ItemType,
    pub(crate) name: String,
    pub(crate) approved: bool,
    pub(crate) digest: Digest,
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default)]
    pub(crate) capabilities: Capabilities,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Collision {
    pub(crate) tool: String,
    pub(crate) other: String,
    pub(crate) rule: String,
    pub(crate) message: String,
}

impl Server {
    /// All that a lock can tell, with `findings` laid over it.
    pub(super) fn of(name: &str, pins: Option<&ServerPins>, launch: Option<Launch>, findings: &[Finding]) -> Self {
        let pinned = pins.iter().flat_map(|pins| &pins.items);
        let mut items: BTreeMap<_, _> = pinned.filter_map(|(id, pin)| Some((id, Item::pinned(id, pin)?))).collect();
        for difference in findings.iter().filter_map(|finding| finding.difference.as_ref()) {
            let id = &difference.id;
            match &difference.seen {
                Some(seen) => items.insert(id, Item::of(id, seen, difference.capabilities())),
                None => items.remove(id),
            };
        }
        items.retain(|id, _| COMPARED.contains(&id.kind));
        let release = pins.and_then(|pins| pins.launches().find_map(|(_, launch)| Some(launch.package?.version)));
        let launch = launch.or_else(|| Some(pins?.launches().next()?.1));
        let items = Vec::from_iter(items.into_values());
        let contract = Item::digest_of_all(&items);
        let (tools, other_items) = items.into_iter().partition(|item| item.r#type == ItemType::Tool);
        Self {
            name: name.to_owned(),
            origin: launch.and_then(origin_of).unwrap_or_else(|| crate::launch::family_of(name).to_owned()),
            version: pins.and_then(|pins| pins.facts.version.clone()),
            release,
            contract,
            tools,
            other_items,
            ..Self::default()
        }
    }

    /// A client starts it, and not through a guard.
    pub(crate) fn is_unguarded(&self) -> bool {
        self.wrapped == Some(false) && matches!(self.state.as_str(), "approved" | "pending" | "unpinned")
    }

    pub(crate) fn pending_count(&self) -> usize {
        let rows = self.pending.as_array().into_iter().flatten();
        BTreeSet::from_iter(rows.map(|row| (row["type"].as_str(), row["name"].as_str()))).len()
    }
}

fn origin_of(launch: Launch) -> Option<String> {
    let words = Vec::from_iter(launch.words().cloned());
    let words = crate::launch::words_of(&rugstop_clients::split_command(crate::launch::invocation_of(&words)));
    let url = launch.url.as_deref().and_then(|url| url.split(['?', '#']).next()).map(|url| url.trim_end_matches('/'));
    url.or_else(|| Some(Spec::find(&words)?.name)).map(str::to_owned)
}

impl Item {
    pub(super) fn digest_of_all(items: &[Self]) -> Option<Digest> {
        let all = BTreeSet::from_iter(items.iter().map(|item| (item.r#type, &item.name, item.digest)));
        (!all.is_empty()).then(|| Digest::of_bytes(&rugstop_contract::json::compact(&all)))
    }

    fn of(id: &ItemId, definition: &Definition, capabilities: Capabilities) -> Self {
        let text = &definition.value()[if id.kind == ItemType::Server { "instructions" } else { "description" }];
        let (name, description) = (id.label().to_owned(), text.as_str().unwrap_or_default().to_owned());
        Self { r#type: id.kind, name, approved: false, digest: definition.digest(), description, capabilities }
    }

    fn pinned(id: &ItemId, pin: &Pin) -> Option<Self> {
        let first = Self { approved: true, ..Self::of(id, pin.definitions().next()?, pin.capabilities.clone()) };
        let variants = Vec::from_iter(pin.definitions().map(Definition::digest));
        Some(if variants.len() > 1 { Self { digest: Digest::of_json(&json!(variants)), ..first } } else { first })
    }
}

impl Collision {
    pub(super) fn of(concern: &Concern) -> Self {
        let (other, rule) = (concern.other.clone().unwrap_or_default(), concern.rule().to_owned());
        Self { tool: concern.name.clone(), other, rule, message: concern.why.clone() }
    }
}
