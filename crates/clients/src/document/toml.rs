//! TOML, as Codex has it.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Content, ErrorAt, Node};

pub(super) fn parse(text: &str) -> Result<Node, ErrorAt> {
    let table = DeTable::parse(text);
    let table = table.map_err(|error| {
        ErrorAt(error.span().map_or(0, |span| span.start), format!("not valid TOML: {}", error.message()))
    })?;
    Ok(Node::new(0..text.len(), map(text, table.get_ref())))
}

fn map(text: &str, table: &DeTable) -> Content {
    let members =
        table.iter().map(|(key, value)| (key.get_ref().to_string(), Node { key: key.span(), ..node(text, value) }));
    Content::Map(members.collect())
}

fn node(text: &str, value: &Spanned<DeValue>) -> Node {
    let content = match value.get_ref() {
        DeValue::String(string) => Content::Scalar(string.to_string()),
        DeValue::Boolean(flag) => Content::Flag(*flag),
        DeValue::Array(items) => Content::List(items.iter().map(|item| node(text, item)).collect()),
        DeValue::Table(table) => map(text, table),
        _ => Content::Scalar(text.get(value.span()).unwrap_or_default().to_owned()),
    };
    Node::new(value.span(), content)
}
