//! Remembers the resources that results have linked to.

use std::collections::{HashSet, VecDeque};

use rugstop_contract::{Digest, Limits};
use serde_json::Value;

/// The resources that results have linked to, which may then be read. The oldest are forgotten.
#[derive(Default)]
pub(crate) struct Links {
    known: HashSet<Digest>,
    order: VecDeque<Digest>,
}

impl Links {
    pub(super) fn contains(&self, uri: &str) -> bool {
        self.known.contains(&Digest::of_bytes(uri.as_bytes()))
    }

    /// Takes the links from the result of a tool, of a task that wraps one, or of a prompt.
    pub(crate) fn collect(&mut self, result: &Value, limits: &Limits) {
        let contents = [&result["content"], &result["result"]["content"]].into_iter().filter_map(Value::as_array);
        let in_prompt = result["messages"].as_array().into_iter().flatten().map(|message| &message["content"]);
        for block in contents.flatten().chain(in_prompt) {
            let uri = match block["type"].as_str() {
                Some("resource_link") => block["uri"].as_str(),
                Some("resource") => block["resource"]["uri"].as_str(),
                _ => None,
            };
            if let Some(digest) = uri.map(|uri| Digest::of_bytes(uri.as_bytes()))
                && self.known.insert(digest)
            {
                self.order.push_back(digest);
            }
            if self.order.len() > limits.list_items
                && let Some(oldest) = self.order.pop_front()
            {
                self.known.remove(&oldest);
            }
        }
    }
}
