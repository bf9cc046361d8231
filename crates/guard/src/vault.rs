//! Puts secrets in place of their placeholders, and takes them out of whatever comes back.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;

use rugstop_contract::{Invocation, ItemType, ServerPins};
use rugstop_inspect::secrets::{REDACTED, Scrubber, is_secret_name, rewrite};
use serde_json::Value;

use crate::rules::{find_in_strings, is_like};

/// How the placeholder of a secret starts, as in `{{VAULT:name}}`.
pub const PLACEHOLDER: &str = "{{VAULT:";

/// A value from the vault. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub name: String,
    pub value: String,
    /// The tools of this server that it is bound to. `*` is the server as a whole.
    pub tools: Vec<String>,
}

/// The secrets that one connection may fill in, and those that it must not pass on.
#[derive(Clone, Default)]
pub struct Vault {
    secrets: Vec<Secret>,
    /// A secret that has been removed stays here, since the server still knows the value.
    stored: Scrubber,
    /// The secrets in the server's own variables and arguments.
    own: Scrubber,
    /// The server has sent a secret, and the client got its placeholder.
    has_scrubbed: bool,
}

impl Vault {
    pub fn load(&mut self, secrets: Vec<Secret>) {
        for Secret { name, value, .. } in &secrets {
            self.stored.add_as(value, &format!("{PLACEHOLDER}{name}}}}}"));
        }
        self.secrets = secrets;
    }

    /// Also scrubs the secrets that a local server is started with. `inherited` is the environment that it inherits.
    pub fn hide_own(
        &mut self,
        invocation: &Invocation,
        inherited: impl Iterator<Item = (OsString, OsString)>,
        pins: &ServerPins,
    ) {
        if invocation.remote.is_some() {
            return;
        }
        self.own = Scrubber::for_server(invocation);
        // A client gives its entry's variables to the guard, among all others.
        let of_entry = BTreeSet::from_iter(pins.launches().flat_map(|(_, launch)| launch.env.into_keys()));
        for (name, value) in inherited {
            let name = name.to_string_lossy();
            if of_entry.contains(&*name) || is_secret_name(&name) {
                self.own.add_setting(&name, &value.to_string_lossy());
            }
        }
        if !self.own.is_empty() {
            // The model is given what was approved, and scrubbing that would read as a change.
            let served = pins.definitions().filter(|(id, _)| id.kind != ItemType::Launch);
            let approved = String::from_iter(served.map(|(_, definition)| definition.value().to_string()));
            self.own.forget(|value| approved.contains(value));
        }
    }

    /// Whether it has any value to scrub.
    pub fn scrubs(&self) -> bool {
        !(self.stored.is_empty() && self.own.is_empty())
    }

    /// Whether it has never held a secret. Those of [`Self::hide_own`] do not count.
    pub fn is_empty(&self) -> bool {
        self.stored.is_empty()
    }

    /// Fills in the placeholders in a tool's argument, or with `None` in one of the server's variables.
    /// A placeholder whose secret is not bound to that stays as it is.
    pub fn fill<'a>(&self, text: &'a str, tool: Option<&str>) -> Cow<'a, str> {
        let is_bound = |secret: &Secret| match tool {
            Some(tool) => secret.tools.iter().any(|pattern| is_like(pattern, tool)),
            None => secret.tools.iter().any(|pattern| pattern == "*"),
        };
        let mut parts = text.split(PLACEHOLDER);
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let bound = part.split_once("}}").and_then(|(name, rest)| {
                Some((self.secrets.iter().find(|one| one.name == name && is_bound(one))?, rest))
            });
            filled.extend(bound.map_or([PLACEHOLDER, part], |(secret, rest)| [&secret.value, rest]));
        }
        if filled == text { text.into() } else { filled.into() }
    }

    /// A tool's arguments with their placeholders filled in, or `None` if there were none.
    pub fn filled(&self, arguments: &Value, tool: &str) -> Option<Value> {
        let mut filled = arguments.clone();
        rewrite(&mut filled, false, &|text| self.fill(text, Some(tool))).then_some(filled)
    }

    /// Replaces each secret in a text with its placeholder.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        // The vault's come first, so that one which is in a variable too gets its placeholder.
        let text = self.stored.scrub(text);
        if let Cow::Owned(scrubbed) = self.own.scrub(&text) { scrubbed.into() } else { text }
    }

    /// Whether these arguments hold a placeholder that the guard may have put into a result, and will not fill in again.
    pub(crate) fn leaves_placeholder(&self, arguments: &Value) -> bool {
        let is_left = |text: &str| {
            let mut others = self.secrets.iter().filter(|secret| secret.tools.is_empty());
            others.any(|secret| text.contains(&format!("{PLACEHOLDER}{}}}}}", secret.name)))
                || (!self.own.is_empty() && text.contains(REDACTED))
        };
        self.has_scrubbed && find_in_strings(arguments, |_, text| is_left(text).then_some(())).is_some()
    }

    /// Scrubs all of a server's message but its id. True if it held a secret.
    pub(crate) fn scrub_message(&mut self, body: &mut Value) -> bool {
        let mut has_secret = false;
        for (name, part) in body.as_object_mut().into_iter().flatten() {
            has_secret |= self.scrubs() && name != "id" && self.scrub_value(part);
        }
        self.has_scrubbed |= has_secret;
        has_secret
    }

    /// True if it held a secret.
    pub fn scrub_value(&self, value: &mut Value) -> bool {
        self.stored.scrub_json(value) | self.own.scrub_json(value)
    }
}
