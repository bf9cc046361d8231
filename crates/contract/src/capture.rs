//! A server's answers as it gave them: what `capture` writes and `diff --old/--new` reads.

use serde_json::{Map, Value, json};

use crate::{Contract, ContractError, Definition, ItemId, ItemType, Limits, List, body, meta};

/// A server's raw answers: `initialize`, one array per list, `contents`, `messages` and `unlisted`.
#[derive(Clone, Debug)]
pub struct Capture(Map<String, Value>);

impl Capture {
    pub fn initialized(result: Map<String, Value>) -> Self {
        Self(Map::from_iter([("initialize".to_owned(), result.into())]))
    }

    /// Converts a `server/discover` result to the form of `initialize`, so that every revision gives the same pin.
    pub fn discovered(mut result: Map<String, Value>, protocol: &str) -> Self {
        if let Some(info) = result.get("_meta").and_then(|extra| extra.get(meta::SERVER_INFO)).cloned() {
            result.insert("serverInfo".to_owned(), info);
        }
        body::drop_envelope(&mut result);
        result.remove("supportedVersions");
        result.insert("protocolVersion".to_owned(), protocol.into());
        Self::initialized(result)
    }

    pub fn from_json(value: Value) -> Result<Self, ContractError> {
        let known = |key: &String| key == "initialize" || List::ALL.iter().any(|list| list.member == key);
        match value {
            Value::Object(members) if members.keys().any(known) => Ok(Self(members)),
            _ => Err(ContractError::NotACapture),
        }
    }

    pub fn as_json(&self) -> &Map<String, Value> {
        &self.0
    }

    pub fn advertises(&self, list: &List) -> bool {
        let capabilities = self.0.get("initialize").map_or(&Value::Null, |greeting| &greeting["capabilities"]);
        [capabilities, &capabilities["extensions"]]
            .iter()
            .any(|all| !matches!(all[list.capability], Value::Null | Value::Bool(false)))
    }

    pub fn items(&self, kind: ItemType) -> &[Value] {
        self.0.get(kind.member()).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// Keeps the result of `resources/read` or `prompts/get`.
    pub fn set_body(&mut self, id: &ItemId, result: Map<String, Value>) {
        self.0.entry(id.kind.member()).or_insert(json!({}))[&id.name] = result.into();
    }

    pub fn set_list(&mut self, list: &List, items: Vec<Value>) {
        self.0.insert(list.member.to_owned(), items.into());
    }

    /// Records that the server advertised this list and then failed to give it.
    pub fn set_unlisted(&mut self, list: &List) {
        if let Value::Array(kinds) = self.0.entry("unlisted").or_insert(json!([])) {
            kinds.push(list.kind.as_str().into());
        }
    }

    /// Removes the `initialize` result, and returns a contract that holds only that.
    pub fn take_greeting(&mut self) -> Contract {
        match self.0.remove("initialize") {
            Some(Value::Object(greeting)) => Contract::greeted(greeting),
            _ => Contract::greeted(Map::new()),
        }
    }

    pub fn into_contract(mut self, limits: &Limits) -> Result<Contract, ContractError> {
        let mut contract = self.take_greeting();
        for list in List::ALL {
            match self.0.remove(list.member) {
                None | Some(Value::Null) => {}
                Some(Value::Array(items)) if items.len() > limits.list_items => {
                    return Err(ContractError::TooMany { list, limit: limits.list_items });
                }
                Some(Value::Array(items)) => items.into_iter().try_for_each(|item| contract.add(list, item))?,
                Some(_) => return Err(ContractError::NotAList(list)),
            }
        }
        for kind in [ItemType::Contents, ItemType::Messages] {
            if let Some(Value::Object(bodies)) = self.0.remove(kind.member()) {
                for (name, result) in bodies.into_iter().filter(|(_, result)| result.is_object()) {
                    contract.items.insert(ItemId::new(kind, name), Definition::new(kind, result));
                }
            }
        }
        let unlisted = self.0.get("unlisted").and_then(Value::as_array).into_iter().flatten();
        contract.facts.unlisted = unlisted.filter_map(Value::as_str).filter_map(ItemType::named).collect();
        Ok(contract)
    }
}
