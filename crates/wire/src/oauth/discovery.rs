//! Finds a server's authorization server.

use reqwest::Url;
use rugstop_contract::text;
use serde_json::{Value, json};

use super::reach::Reach;
use crate::http::Challenge;
use crate::http::parse_url;

pub(crate) struct Discovered {
    /// What the server calls itself, for the tokens' audience.
    pub(crate) resource: String,
    pub(crate) scopes: Vec<String>,
    /// The authorization server's metadata.
    pub(crate) issuer: Value,
}

pub(crate) fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn parts(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// The first of these documents that is there, and has this member.
async fn first(reach: &Reach, mut urls: Vec<String>, member: &str) -> Result<Option<Value>, String> {
    urls.dedup();
    for url in urls {
        match reach.ask(&url, None, None).await? {
            (200, document) if !document[member].is_null() => return Ok(Some(document)),
            (status @ (429 | 500..), _) => {
                return Err(format!("the sign-in's metadata is not to be had (HTTP {status}); try again later"));
            }
            _ => {}
        }
    }
    Ok(None)
}

pub(crate) async fn discover(reach: &Reach, challenge: &Challenge) -> Result<Discovered, String> {
    let (origin, path) = parts(&reach.server);
    let usual = [path, ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
    let protected =
        first(reach, challenge.metadata.iter().cloned().chain(usual).collect(), "authorization_servers").await?;
    let Some(protected) = protected else {
        // In 2025-03-26 a server is its own authorization server, and need not describe itself.
        let fixed = json!({
            "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"), "code_challenge_methods_supported": ["S256"],
        });
        let issuer = metadata(reach, &origin).await?.unwrap_or(fixed);
        let is_own = issuer["issuer"]
            .as_str()
            .and_then(|name| parse_url(name).ok())
            .is_some_and(|name| parts(&name).0 == origin);
        let discovered = Discovered { resource: format!("{origin}{path}"), scopes: Vec::new(), issuer };
        return is_own
            .then_some(discovered)
            .ok_or_else(|| "the server's metadata names another issuer than itself, which is refused".to_owned());
    };
    // Otherwise a server could get a token that is meant for another.
    let resource = protected["resource"].as_str().unwrap_or_default();
    let covers = |resource: Url| {
        parts(&resource).0 == origin && format!("{path}/").starts_with(&format!("{}/", parts(&resource).1))
    };
    if !parse_url(resource).is_ok_and(covers) {
        return Err(format!(
            "the server asks for a token for `{}`, which is not its own URL; that is refused",
            text::shorten(resource, 200)
        ));
    }
    let name = protected["authorization_servers"][0].as_str().ok_or("the server names no authorization server")?;
    let shown = text::shorten(name, 200);
    let issuer =
        metadata(reach, name).await?.ok_or_else(|| format!("the authorization server {shown} has no metadata"))?;
    // URL libraries add a slash to a bare host.
    let bare =
        |name: &str| name.strip_suffix('/').filter(|host| host.matches('/').count() == 2).unwrap_or(name).to_owned();
    if issuer["issuer"].as_str().map(bare) != Some(bare(name)) {
        return Err(format!("the metadata of {shown} names another issuer, which is refused"));
    }
    Ok(Discovered { resource: resource.to_owned(), scopes: texts(&protected["scopes_supported"]), issuer })
}

async fn metadata(reach: &Reach, issuer: &str) -> Result<Option<Value>, String> {
    let url = reach.allow(issuer).await?.0;
    let (origin, path) = parts(&url);
    let urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    first(reach, urls, "token_endpoint").await
}
