//! What a server's author says that it offers: digests and capability labels, under a rising version number.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::record::Record;
use crate::{
    Capabilities, Capability, Contract, Definition, Difference, FormatError, ItemId, ItemType, Pin, ServerPins, json,
    tightening,
};

const VERSION: u64 = 1;

/// The digests and capabilities that a publisher declares for one release of a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub version: u64,
    entries: BTreeMap<ItemId, Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// More than one where the server's settings change the item.
    digests: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Capabilities::is_empty")]
    capabilities: Capabilities,
}

/// A manifest with a valid signature, and whether the user lets it approve stricter schemas.
#[derive(Clone, Debug)]
pub struct Publisher {
    pub manifest: Manifest,
    pub accepts_tightening: bool,
}

impl Manifest {
    /// Whether manifests list this type. They list no launches, which are the user's, and no bodies.
    pub fn is_about(kind: ItemType) -> bool {
        kind == ItemType::Server || kind.list().is_some()
    }

    /// `corrected` gives the author's own labels for a tool.
    pub fn add(&mut self, contract: &Contract, corrected: impl Fn(&str) -> Option<Capabilities>) {
        for (id, definition) in contract.items.iter().filter(|(id, _)| Self::is_about(id.kind)) {
            let entry = self.entries.entry(id.clone()).or_default();
            entry.digests.insert(definition.digest().to_string());
            if id.kind == ItemType::Tool {
                entry.capabilities.extend(corrected(&id.name).unwrap_or_else(|| Capability::of(definition.value())));
            }
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &ItemId> {
        self.entries.keys()
    }

    pub fn capabilities(&self, tool: &str) -> impl Iterator<Item = Capability> {
        self.entries.get(&ItemId::new(ItemType::Tool, tool)).into_iter().flat_map(|entry| &entry.capabilities).copied()
    }

    pub fn lists(&self, id: &ItemId, definition: &Definition) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.digests.contains(&definition.digest().to_string()))
    }

    /// Whether any approved variant is listed.
    pub fn lists_pin(&self, id: &ItemId, pin: &Pin) -> bool {
        pin.definitions().any(|one| self.lists(id, one))
    }

    /// Whether it lists any pinned item. If not, it may be for another server of the same publisher.
    pub fn shares_a_pin(&self, pins: &ServerPins) -> bool {
        pins.items.iter().any(|(id, pin)| self.lists_pin(id, pin))
    }

    /// Whether `seen` is listed, or says the same as a listed definition that is pinned.
    pub fn covers(&self, pins: &ServerPins, id: &ItemId, seen: &Definition, revision: Option<crate::Revision>) -> bool {
        let same = || pins.nearest(id, seen, revision).filter(|near| near.difference.changes.is_empty());
        !Self::is_about(id.kind) || self.lists(id, seen) || same().is_some_and(|near| self.lists(id, &near.approved))
    }

    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let mut record = Record::parse(text, VERSION)?;
        let mut manifest = Self { version: record.required("manifestVersion")?, ..Self::default() };
        manifest.entries.extend(record.optional("server")?.map(|entry| (ItemId::SERVER, entry)));
        for kind in ItemType::ALL.into_iter().filter(|kind| kind.list().is_some()) {
            let named: BTreeMap<String, Entry> = record.optional(kind.member())?.unwrap_or_default();
            manifest.entries.extend(named.into_iter().map(|(name, entry)| (ItemId::new(kind, name), entry)));
        }
        record.finish()?;
        Ok(manifest)
    }

    pub fn to_text(&self) -> String {
        let mut document = json!({ "version": VERSION, "manifestVersion": self.version });
        for (id, entry) in &self.entries {
            let list = &mut document[id.kind.member()];
            *(if id.kind == ItemType::Server { list } else { &mut list[&id.name] }) = json!(entry);
        }
        json::pretty(&document)
    }
}

impl Publisher {
    /// Whether this change needs no review.
    pub fn vouches_for(&self, difference: &Difference) -> bool {
        self.accepts_tightening
            && difference.seen.as_ref().is_some_and(|seen| self.manifest.lists(&difference.id, seen))
            && tightening::only_tightens(difference)
    }
}
