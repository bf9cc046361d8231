//! Everything that one server offered at one time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::{Definition, ItemId, ItemType, List, text};

/// The definitions that a server offered at one time, with its version and capabilities.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contract {
    pub facts: ServerFacts,
    pub items: BTreeMap<ItemId, Definition>,
}

/// What is recorded about a server but needs no approval.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerFacts {
    pub protocol: Option<String>,
    pub version: Option<String>,
    pub capabilities: Value,
    /// Lists that the server advertised and then failed to give.
    pub unlisted: BTreeSet<ItemType>,
}

/// Why a server's answers cannot be used as a [`Contract`].
#[derive(Debug, thiserror::Error)]
pub enum ContractError {
    #[error("duplicate {} `{}`: a client could pick either, so neither is used", .0.kind, text::brief(&.0.name))]
    Duplicate(ItemId),
    #[error("a {} has no `{}` string", .0.kind, .0.key)]
    Nameless(&'static List),
    #[error("`{}` is not a list", .0.member)]
    NotAList(&'static List),
    #[error("more {} than the limit of {limit} (`list-items` under [limits] in rugstop.toml)", list.member)]
    TooMany { list: &'static List, limit: usize },
    #[error("sent a list larger than the limit of {0} MiB (`message-mib` under [limits] in rugstop.toml)")]
    TooLarge(usize),
    #[error("sent a list with {}", crate::json::Problem::TooManyValues(*.0))]
    TooManyValues(usize),
    #[error("`{}` never ends: {}", .0.method, .1)]
    Endless(&'static List, &'static str),
    #[error("not a capture: it has neither `initialize` nor `tools`")]
    NotACapture,
}

impl Contract {
    /// Starts from the result of `initialize`, or of `server/discover` put into that form.
    pub fn greeted(mut greeting: Map<String, Value>) -> Self {
        let protocol = greeting.remove("protocolVersion").as_ref().and_then(Value::as_str).map(str::to_owned);
        let capabilities = greeting.remove("capabilities").unwrap_or_default();
        let version = greeting.get_mut("serverInfo").and_then(Value::as_object_mut).and_then(take_version);
        for per_connection in ["_meta", "sessionId"] {
            greeting.remove(per_connection);
        }
        Self {
            facts: ServerFacts { protocol, version, capabilities, unlisted: BTreeSet::new() },
            items: [(ItemId::SERVER, Definition::new(ItemType::Server, greeting.into()))].into(),
        }
    }

    /// An item that repeats an earlier one exactly counts once.
    pub fn add(&mut self, list: &'static List, item: Value) -> Result<(), ContractError> {
        let id = list.id_of(&item).ok_or(ContractError::Nameless(list))?;
        let definition = Definition::new(list.kind, item);
        if self.items.get(&id).is_some_and(|earlier| *earlier != definition) {
            return Err(ContractError::Duplicate(id));
        }
        self.items.insert(id, definition);
        Ok(())
    }
}

/// Removes the version, so that it can change without approval. One that could hold a sentence stays pinned.
fn take_version(server_info: &mut Map<String, Value>) -> Option<String> {
    let version = match server_info.get("version")? {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let wordy = version.split([' ', '_', '-']).filter(|part| !part.contains(|c: char| c.is_ascii_digit())).count() > 3;
    if wordy || version.len() > 80 || !version.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return None;
    }
    server_info.remove("version");
    Some(version)
}
