//! Posts an alert in a form that its receiver takes.

use std::time::Duration;

use anyhow::{Result, ensure};
use rugstop_contract::{json, text};
use serde_json::{Value, json};

/// Discord refuses more than 2,000 characters.
const DISCORD_LENGTH: usize = 1900;

/// `line` is the alert in words, for chat services.
pub(crate) fn post(url: &str, alert: &Value, line: &str, timeout: Duration) -> Result<()> {
    let url = rugstop_wire::parse_url(url)?;
    let mut status = 0;
    for body in bodies(url.host_str().unwrap_or_default(), url.path(), alert, line) {
        status = rugstop_wire::post(&url, None, json::compact(&body), timeout)?.0;
        // These refuse the body itself, so another one repeats no alert.
        if !matches!(status, 400 | 422) {
            break;
        }
    }
    ensure!((200..300).contains(&status), "it answered with HTTP {status}");
    Ok(())
}

/// In the order in which they are tried.
fn bodies(host: &str, path: &str, alert: &Value, line: &str) -> Vec<Value> {
    // Chat services give these characters meanings of their own, such as a mention of everyone.
    let escaped = html_escape::encode_text(line).into_owned();
    let only_text = json!({ "text": escaped });
    let is_on = |domain: &&str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    if host == "chat.googleapis.com" {
        vec![only_text]
    } else if ["discord.com", "discordapp.com"].iter().any(is_on) && !path.ends_with("/slack") {
        vec![json!({ "content": text::shorten(line, DISCORD_LENGTH), "allowed_mentions": { "parse": [] } })]
    } else {
        let mut whole = alert.clone();
        whole["text"] = escaped.into();
        vec![whole, only_text]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chat_services_get_their_own_form() {
        let first = |host, path| bodies(host, path, &json!({ "version": 1 }), "a <b>").swap_remove(0);
        let whole = json!({ "version": 1, "text": "a &lt;b&gt;" });
        assert_eq!(first("chat.googleapis.com", "/v1/spaces/x/messages"), json!({ "text": "a &lt;b&gt;" }));
        assert_eq!(first("discord.com", "/api/webhooks/1/x")["content"], "a <b>");
        assert_eq!(first("discord.com", "/api/webhooks/1/x/slack"), whole);
        assert_eq!(first("discord.com.example", "/api/webhooks/1/x"), whole);
    }
}
