//! What a remote server was sent as credentials, to take them out of all that it says.

use std::borrow::Cow;

use parking_lot::RwLock;
use reqwest::Url;
use rugstop_contract::{Limits, Remote, SignIn, json, rpc};
use rugstop_inspect::secrets::{self, Scrubber};

/// The secrets that a server has been sent. Renewed tokens are added, because it still knows the old ones.
pub(crate) struct Credentials {
    scrubber: RwLock<Scrubber>,
    limits: Limits,
    /// The URL, a header or a client certificate may identify the user, even if it is not scrubbed.
    pub(crate) are_configured: bool,
}

impl Credentials {
    /// `basic` is the header that the URL's user and password make.
    pub(crate) fn new(remote: &Remote, url: &Url, basic: Option<&str>, limits: Limits) -> Self {
        let mut scrubber = Scrubber::default();
        scrubber.add_url(remote.url.trim());
        scrubber.add_url(url.as_str());
        if let Some(basic) = basic {
            scrubber.add_setting("Authorization", basic);
        }
        // The vault scrubs its own, and puts their placeholders back.
        for (name, value) in remote.headers.iter().filter(|(name, _)| !remote.vault_headers.contains(*name)) {
            scrubber.add_setting(name.trim(), value.trim());
        }
        let are_configured = !scrubber.is_empty()
            || basic.is_some()
            || !secrets::url_secrets(url.as_str()).is_empty()
            || remote.headers.iter().any(|(name, value)| may_identify_user(name.trim(), value.trim()))
            || !remote.vault_headers.is_empty()
            || remote.trust.client_cert.is_some();
        Self { scrubber: RwLock::new(scrubber), limits, are_configured }
    }

    pub(crate) fn add(&self, sign_in: &SignIn) {
        let mut scrubber = self.scrubber.write();
        for secret in [&sign_in.access_token, &sign_in.refresh_token, &sign_in.client_secret].into_iter().flatten() {
            scrubber.add(secret);
        }
    }

    pub(crate) fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.scrubber.read().scrub(text)
    }

    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        self.scrubber.read().scrub_bytes(bytes) != bytes
    }

    /// One line for each message in a body or an event. A message without a credential keeps its bytes.
    pub(crate) fn scrubbed_lines(&self, body: Vec<u8>) -> Vec<Vec<u8>> {
        let lines = rpc::split(rpc::Side::Server, rpc::line_of(body), &self.limits);
        lines.into_iter().map(|line| self.scrub_line(line)).collect()
    }

    pub(crate) fn scrub_line(&self, line: Vec<u8>) -> Vec<u8> {
        let scrubber = self.scrubber.read();
        if scrubber.is_empty() {
            return line;
        }
        let Ok(mut message) = json::parse_message(&line, &self.limits) else {
            // A guard that observes passes on even what it cannot read.
            return scrubber.scrub_bytes(&line).into_owned();
        };
        // These only go back to the server, which needs them as they are.
        let kept = ["/id", "/result/nextCursor", "/result/requestState"].map(|place| {
            let value = message.pointer_mut(place).filter(|value| value.is_string() || value.is_number())?;
            Some((place, value.take()))
        });
        if !scrubber.scrub_json(&mut message) {
            return line;
        }
        for (place, value) in kept.into_iter().flatten() {
            if let Some(slot) = message.pointer_mut(place) {
                *slot = value;
            }
        }
        rpc::line_of(json::compact(&message))
    }
}

/// Matches more than the scrubber does, because a wrong guess here only makes the proxy require a token.
fn may_identify_user(name: &str, value: &str) -> bool {
    let is_version = value.chars().all(|character| character.is_ascii_digit() || "v.-".contains(character))
        && name.to_ascii_lowercase().ends_with("version");
    let is_code = value.len() >= 8 && value.contains(|character: char| character.is_ascii_digit());
    secrets::is_secret_name(name) || (is_code && !is_version && !name.eq_ignore_ascii_case("user-agent"))
}
