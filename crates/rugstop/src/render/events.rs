//! An event on one line.

use console::{Style, style};
use rugstop_contract::text;
use serde_json::Value;

pub(crate) fn item_name(event: &Value) -> Option<&str> {
    ["tool", "prompt", "resource", "template", "skill"].iter().find_map(|kind| event[kind].as_str())
}

pub(crate) fn time_of(event: &Value) -> Option<jiff::Timestamp> {
    event["time"].as_str()?.parse().ok()
}

/// The line as it is stored, but for invisible characters, which become escapes.
pub(crate) fn json(line: &[u8]) -> String {
    text::escape_invisible_in_json(String::from_utf8_lossy(line).trim_end()) + "\n"
}

/// Its verdict or else its kind, what it is about, and the rest. None of them is escaped yet.
pub(crate) fn parts(event: &Value, latency_ms: Option<f64>) -> [String; 3] {
    let field = |key: &str| event[key].as_str().unwrap_or_default();
    let list = |key: &str| {
        let items = event[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        items.collect::<Vec<_>>().join(", ")
    };
    let labelled = |label: &str, value: &str| if value.is_empty() { String::new() } else { format!("{label} {value}") };
    let item =
        item_name(event).or((field("event") == "definition" && field("reason") != "launch").then_some("instructions"));
    let subject = item.map_or_else(|| field("server").to_owned(), |name| format!("{}/{name}", field("server")));
    let word = if field("verdict").is_empty() { field("event") } else { field("verdict") };
    let details = [
        field("reason").to_owned(),
        list("grades"),
        list("rules"),
        field("outcome").to_owned(),
        latency_ms.map(|latency| format!("{latency:.1} ms")).unwrap_or_default(),
        labelled("to", &list("destinations")),
        labelled("at", &list("paths")),
        labelled("runs", &list("commands")),
        labelled("a message from the", field("from")),
        field("detail").to_owned(),
        labelled("by", if field("event") == "call" { field("client") } else { "" }),
        if field("mode") == "observe" && !matches!(word, "allow" | "result") { "only observed" } else { "" }.to_owned(),
    ];
    let details: Vec<_> = details.into_iter().filter(|detail| !detail.is_empty()).collect();
    [word.to_owned(), subject, details.join("; ")]
}

pub(crate) fn text(event: &Value) -> String {
    let [word, subject, details] = parts(event, event["latency_ms"].as_f64()).map(|part| text::inline(&part));
    let colour = match event["verdict"].as_str() {
        None => Style::new().dim(),
        Some("allow") => Style::new().green(),
        Some("keep-serving" | "report" | "ask" | "flag" | "redact") => Style::new().yellow(),
        Some(_) => Style::new().red(),
    };
    let time = event["time"].as_str().and_then(|time| time.get(..19)).unwrap_or_default().replace('T', " ") + "Z";
    let time = text::inline(&time);
    format!("{}  {}  {subject}  {details}\n", style(time).dim(), colour.apply_to(format!("{word:12}")))
}
