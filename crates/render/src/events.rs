//! An event on one line.

use console::{Style, style};
use rugstop_contract::text;
use rugstop_store::shared::switch::ALL;
use serde_json::Value;

pub fn item_name(event: &Value) -> Option<&str> {
    ["tool", "prompt", "resource", "template", "skill"].iter().find_map(|kind| event[kind].as_str())
}

pub fn time_of(event: &Value) -> Option<jiff::Timestamp> {
    event["time"].as_str()?.parse().ok()
}

/// The line as it is stored, but for invisible characters, which become escapes.
pub fn json(line: &[u8]) -> String {
    text::escape_invisible_in_json(String::from_utf8_lossy(line).trim_end()) + "\n"
}

/// Its verdict or else its kind, what it is about, and the rest. None of them is escaped yet.
pub fn parts(event: &Value, latency_ms: Option<f64>) -> [String; 3] {
    let field = |key: &str| event[key].as_str().unwrap_or_default();
    let list = |key: &str| {
        let items = event[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        items.collect::<Vec<_>>().join(", ")
    };
    let labelled = |label: &str, value: &str| if value.is_empty() { String::new() } else { format!("{label} {value}") };
    let is_definition = matches!(field("event"), "definition" | "finding")
        || (field("action") == "approve" && !field("digest").is_empty());
    let item = item_name(event).or((is_definition && field("reason") != "launch").then_some("instructions"));
    let server = if field("server") == ALL { "every server" } else { field("server") };
    let subject = item.map_or_else(|| server.to_owned(), |name| format!("{server}/{name}"));
    let (word, action) = match field("action") {
        "approve" => ("approved", "your approval"),
        "unpin" => ("unpinned", "you took its approval away"),
        "disable" => ("disabled", "you stopped its calls with the kill switch"),
        "enable" => ("enabled", "you resumed its calls with the kill switch"),
        "allow-once" => ("allowed", "you allowed the call once"),
        "deny-call" => ("denied", "you denied the call"),
        "take-back" => ("taken-back", "you took your answer back"),
        "clear-flags" => ("cleared", "you cleared the flagged results"),
        _ => {
            (["verdict", "kind", "event"].map(field).into_iter().find(|word| !word.is_empty()).unwrap_or_default(), "")
        }
    };
    let names_client = field("event") == "call" || (field("event") != "result" && !field("project").is_empty());
    let details = [
        action.to_owned(),
        labelled("despite", &list("findings")),
        // The ticket's id says it too.
        if field("reason") == "ticket" && !field("ticket").is_empty() { "" } else { field("reason") }.to_owned(),
        labelled("ticket", field("ticket")),
        list("grades"),
        list("rules"),
        field("outcome").to_owned(),
        latency_ms.map(|latency| format!("{latency:.1} ms")).unwrap_or_default(),
        labelled("to", &list("destinations")),
        labelled("at", &list("paths")),
        labelled("runs", &list("commands")),
        labelled("a message from the", field("from")),
        field("detail").to_owned(),
        labelled(if field("event") == "call" { "by" } else { "for" }, if names_client { field("client") } else { "" }),
        labelled("in", field("project")),
        if field("mode") == "observe" && !matches!(word, "allow" | "result") { "only observed" } else { "" }.to_owned(),
    ];
    let details: Vec<_> = details.into_iter().filter(|detail| !detail.is_empty()).collect();
    [word.to_owned(), subject, details.join("; ")]
}

pub fn text(event: &Value) -> String {
    let [word, subject, details] = parts(event, event["latency_ms"].as_f64()).map(|part| text::inline(&part));
    let colour = match event["verdict"].as_str() {
        None if event["event"] == "finding" => Style::new().red(),
        None if event["event"] == "action" => Style::new().blue(),
        None => Style::new().dim(),
        Some("allow") => Style::new().green(),
        Some("keep-serving" | "report" | "ask" | "flag" | "redact") => Style::new().yellow(),
        Some(_) => Style::new().red(),
    };
    let time = event["time"].as_str().and_then(|time| time.get(..19)).unwrap_or_default().replace('T', " ") + "Z";
    let time = text::inline(&time);
    format!("{}  {}  {subject}  {details}\n", style(time).dim(), colour.apply_to(format!("{word:12}")))
}
