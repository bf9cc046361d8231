//! What a guard holds its server to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use rugstop_contract::{Capabilities, Capability, Grades, ItemId, ItemType, Limits, Publisher, ServerPins};
use serde::{Deserialize, Serialize};

use crate::rules::Rules;
use crate::{ClientInfo, Context, Reason};

/// The stricter comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Observe,
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "enforce" => Ok(Self::Enforce),
            "observe" => Ok(Self::Observe),
            _ => Err("the modes are enforce and observe"),
        }
    }
}

/// What happens on rugstop's own error. The stricter comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fail {
    #[default]
    Closed,
    Open,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The name that the user gave the server.
    pub server: String,
    pub mode: Mode,
    pub fail: Fail,
    /// Empty for a server that was never pinned.
    pub pins: ServerPins,
    /// Why the lock or the settings cannot be read. `fail` then decides on everything.
    pub fault: Option<String>,
    /// Where the user trusts its author's key: nothing passes that the manifest lacks.
    pub publisher: Option<Publisher>,
    /// Changes of only these grades pass as they are.
    pub accept: Grades,
    /// Through changes of only these grades, the approved definition is served.
    pub keep_serving: Grades,
    pub has_live_resources: bool,
    /// What pinned resources and argument-free prompts give is pinned too.
    pub pins_bodies: bool,
    /// The tool names that the settings keep for other servers.
    pub reserved: Vec<String>,
    /// The server was not started, as its launch is not the approved one, and a stand-in answers.
    pub is_launch_refused: bool,
    pub limits: Limits,
    pub rules: Rules,
    /// What the settings say that tools can do.
    pub corrections: BTreeMap<String, Capabilities>,
    /// Under an administrator's rules, neither the lock nor a correction takes away a label that a definition shows,
    /// except from these tools, which the administrator has corrected.
    pub label_floor: Option<BTreeSet<String>>,
    /// How long a person has to answer.
    pub ask_timeout: Duration,
}

impl Policy {
    /// Why nothing at all is approved for now, whatever the pins say.
    pub(crate) fn halt(&self) -> Option<Reason> {
        if self.is_launch_refused { Some(Reason::Launch) } else { self.fault.as_ref().map(|_| Reason::Fault) }
    }

    /// As corrected, or else as approved and as the publisher says. A lock from before there were labels has none.
    pub fn capabilities(&self, tool: &str, definition: &serde_json::Value) -> Capabilities {
        let approved = self.pins.items.get(&ItemId::new(ItemType::Tool, tool)).map(|pin| &pin.capabilities);
        let known = self.corrections.get(tool).or(approved).filter(|labels| !labels.is_empty());
        let mut labels = known.cloned().unwrap_or_else(|| Capability::of(definition));
        if self.label_floor.as_ref().is_some_and(|corrected| !corrected.contains(tool)) {
            labels.extend(Capability::of(definition));
        }
        let publisher = self.publisher.iter().filter(|_| !self.corrections.contains_key(tool));
        labels.extend(publisher.flat_map(|publisher| publisher.manifest.capabilities(tool)));
        labels
    }

    pub fn context<'a>(&'a self, client: Option<&'a ClientInfo>) -> Context<'a> {
        Context { client, server: &self.server, mode: self.mode, fail: self.fail }
    }

    /// Whether a verdict against a message stops it.
    pub(crate) fn enforces(&self) -> bool {
        if self.fault.is_some() { self.fail == Fail::Closed } else { self.mode == Mode::Enforce }
    }

    /// Whether the server may say nothing at all.
    pub(crate) fn silences(&self) -> bool {
        self.halt().is_some() || self.pins.is_empty()
    }
}
