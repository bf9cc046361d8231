//! Every string of a definition that a model reads, and where it stands.

use rugstop_contract::{ItemType, text};
use serde_json::Value;

use super::{Context, Item, Siblings, TextKind};

/// A path deeper than this is cut, so that its length does not multiply the work.
const LONGEST_PLACE: usize = 200;

pub(super) fn each(kind: ItemType, definition: &Value, siblings: &Siblings, visit: &mut dyn FnMut(&str, &Context)) {
    Walk { kind, item: Item::new(definition, siblings), place: String::new(), visit }.value(definition, "");
}

/// The names of a tool's parameters at any depth, or of a prompt's arguments.
pub(super) fn parameters<'a>(value: &'a Value, names: &mut Vec<&'a str>) {
    match value {
        Value::Object(members) => {
            names.extend(value["properties"].as_object().into_iter().flat_map(|all| all.keys().map(String::as_str)));
            names.extend(value["arguments"].as_array().into_iter().flatten().filter_map(|one| one["name"].as_str()));
            for member in members.values() {
                parameters(member, names);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| parameters(item, names)),
        _ => {}
    }
}

struct Walk<'a> {
    kind: ItemType,
    item: Item<'a>,
    place: String,
    visit: &'a mut dyn FnMut(&str, &Context),
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, key: &str) {
        match value {
            // Most strings of a schema are its types.
            Value::String(text)
                if matches!(key, "type" | "$schema" | "required")
                    && !text.contains(' ')
                    && text.len() < 48
                    && text.is_ascii() => {}
            Value::String(text) => self.text(text, key != "enum"),
            Value::Array(lines) if self.is_body() && lines.iter().all(Value::is_string) => {
                self.text(&Vec::from_iter(lines.iter().filter_map(Value::as_str)).join("\n"), false);
            }
            Value::Array(items) => items.iter().for_each(|item| self.value(item, key)),
            Value::Object(members) => {
                for (name, member) in members {
                    let outer = self.place.len();
                    if outer < LONGEST_PLACE && !(self.kind == ItemType::Skill && name == "files") {
                        self.place.extend([if outer == 0 { "" } else { "." }, &text::shorten(name, 80)]);
                    }
                    if key == "properties" || name.len() > 20 || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
                        self.text(name, key == "properties" && outer == "inputSchema.properties".len());
                    }
                    self.value(member, if key == "properties" { "" } else { name });
                    self.place.truncate(outer);
                }
            }
            _ => {}
        }
    }

    fn is_body(&self) -> bool {
        matches!(self.kind, ItemType::Skill | ItemType::Contents | ItemType::Messages)
    }

    fn text(&mut self, text: &str, describes: bool) {
        let place = self.place.as_str();
        let is_guide = self.is_body() || (self.kind == ItemType::Server && place == "instructions");
        let text_kind = if is_guide { TextKind::Guide } else { TextKind::Definition };
        let is_parameter = describes && place.starts_with("inputSchema.");
        (self.visit)(text, &Context { item: &self.item, place, text_kind, is_parameter, is_result: false });
    }
}
