//! Writes the question that a person is asked about a call.

use rugstop_contract::{Digest, ItemId, text};
use rugstop_inspect::addresses::Address;
use rugstop_inspect::{CallTargets, secrets};
use serde_json::{Value, json};

use crate::Question;
use crate::context::GuardContext;
use crate::rules::Ruling;

const SHOWN_CHARS: usize = 1500;

/// `found` are the addresses that the rules found in the arguments.
pub(super) fn new(
    cx: &GuardContext,
    item: &ItemId,
    definition: Digest,
    arguments: &Value,
    found: Vec<Address>,
    ruling: Ruling,
) -> Question {
    let mut destinations = CallTargets::of(arguments).destinations().to_vec();
    let is_unnamed =
        |place: &String| destinations.iter().all(|named| !named.to_lowercase().contains(place.trim_end_matches('/')));
    let shown = secrets::redact_for_review(arguments);
    let visible = shown.to_string().to_lowercase();
    let others: Vec<_> = found.iter().map(|address| without_secrets(address, &visible)).filter(is_unnamed).collect();
    destinations.extend(others);
    Question {
        binding: format!("{} {}", json!(definition), Digest::of_json(&json!([item.name, arguments, ruling.rules]))),
        server: cx.policy.server.clone(),
        tool: item.name.clone(),
        client: cx.client.info.as_ref().map(|client| client.name.clone()),
        rules: ruling.rules,
        why: ruling.why,
        destinations,
        arguments: shown,
    }
}

/// Identifies what the answer "once" allows.
pub(super) fn binding(question: &Question) -> Digest {
    Digest::of_bytes(question.binding.as_bytes())
}

/// Identifies what "for this connection" allows: other arguments, but no other definition, destination or reason.
pub(super) fn scope(question: &Question) -> Digest {
    Digest::of_json(&json!([question.binding.split(' ').next(), question.tool, question.why, question.destinations]))
}

/// An address may be part of a secret, as in `password@host`. It is then given only as far as the arguments show it.
fn without_secrets(address: &Address, visible: &str) -> String {
    let is_visible = |place: &str| visible.contains(&place.trim_end_matches('/').to_lowercase());
    if address.host.is_empty() || is_visible(&address.place) {
        return address.place.clone();
    }
    let url = secrets::redact(&format!("https://{}", address.place)).replacen("https://", "", 1);
    if is_visible(&url) { url } else { address.host.clone() }
}

/// The parameters of `elicitation/create`.
pub(super) fn form(question: &Question) -> Value {
    let Question { server, tool, why, destinations, arguments, .. } = question;
    let mut lines = vec![format!("rugstop: allow {server}/{tool}? It is asked because {why}.")];
    if !destinations.is_empty() {
        lines.push(format!("To: {}", destinations.join(", ")));
    }
    // Each argument gets its share of the room, so that a long one pushes no other out of sight.
    let members: Vec<_> = arguments.as_object().into_iter().flatten().collect();
    let room = (SHOWN_CHARS / members.len().max(1)).max(80);
    for (name, value) in members {
        let value = value.to_string();
        let hidden = value.chars().count().saturating_sub(room);
        let more = if hidden > 0 { format!(" ({hidden} more characters)") } else { String::new() };
        lines.push(format!("  {}: {}{more}", text::shorten(name, 60), text::shorten(&value, room)));
    }
    let choice = json!({
        "type": "string", "title": "Allow", "default": "once",
        "enum": ["once", "connection"], "enumNames": ["Once", "For this connection"],
    });
    let message = Vec::from_iter(lines.iter().map(|line| text::inline(line))).join("\n");
    json!({ "message": message, "requestedSchema": { "type": "object", "properties": { "allow": choice } } })
}
