//! Reads the resources and prompts whose bodies are pinned.

use std::collections::BTreeSet;

use rugstop_contract::{Capture, ContractError, ItemId, ItemType, body};
use serde_json::json;

use super::session::Session;
use super::{Failure, ListingOptions};

pub(super) fn read_all(session: &mut Session, mut capture: Capture) -> Result<Capture, Failure> {
    let (options, mut bytes) = (session.options, 0);
    for id in wanted(&capture, options) {
        let reply = match id.kind {
            ItemType::Messages => session.call("prompts/get", json!({ "name": id.name }), options.timeout)?,
            _ => session.call("resources/read", json!({ "uri": id.name }), options.timeout)?,
        };
        bytes += reply.bytes;
        if bytes > options.limits.message_bytes {
            return Err(ContractError::TooLarge(options.limits.message_mib()).into());
        }
        // What cannot be read gets no pin, and a guard then withholds it.
        if let Some(result) = reply.result.ok().filter(|result| result.contains_key(id.kind.as_str())) {
            capture.set_body(&id, result);
        }
    }
    Ok(capture)
}

fn wanted(capture: &Capture, options: &ListingOptions) -> BTreeSet<ItemId> {
    let uris = |kind| capture.items(kind).iter().filter_map(|item| item["uri"].as_str());
    let listed = uris(ItemType::Resource).filter(|uri| options.all_bodies || body::is_instructions(uri));
    let apps = capture.items(ItemType::Tool).iter().flat_map(body::apps_of).filter(|uri| body::is_instructions(uri));
    let contents = listed.chain(apps).chain(uris(ItemType::Skill)).map(|uri| ItemId::new(ItemType::Contents, uri));
    let prompts =
        capture.items(ItemType::Prompt).iter().filter(|prompt| options.all_bodies && body::takes_no_arguments(prompt));
    let messages = prompts.filter_map(|prompt| Some(ItemId::new(ItemType::Messages, prompt["name"].as_str()?)));
    contents.chain(messages).chain(options.pinned_bodies.iter().cloned()).collect()
}
