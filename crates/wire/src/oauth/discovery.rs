//! Finds a server's authorization server.

use reqwest::Url;
use rugstop_contract::text;
use serde_json::{Value, json};

use super::OAuthError;
use super::client::OAuthClient;
use crate::http::{Challenge, parse_url};

/// What the metadata of a server and of its authorization server say.
pub(crate) struct Discovered {
    /// What the server calls itself, for the tokens' audience.
    pub(crate) resource: String,
    pub(crate) scopes: Vec<String>,
    /// The authorization server's metadata.
    pub(crate) issuer: Value,
}

pub(crate) fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn origin_and_path(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// The first of these documents that is there, and has this member.
async fn first_document(oauth: &OAuthClient, mut urls: Vec<String>, member: &str) -> Result<Option<Value>, OAuthError> {
    urls.dedup();
    for url in urls {
        match oauth.request(&url, None, None).await? {
            (200, document) if !document[member].is_null() => return Ok(Some(document)),
            (status @ (429 | 500..), _) => return Err(OAuthError::MetadataUnavailable(status)),
            _ => {}
        }
    }
    Ok(None)
}

pub(crate) async fn discover(oauth: &OAuthClient, challenge: &Challenge) -> Result<Discovered, OAuthError> {
    let (origin, path) = origin_and_path(&oauth.server);
    let usual = [path, ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
    let protected =
        first_document(oauth, challenge.metadata.iter().cloned().chain(usual).collect(), "authorization_servers")
            .await?;
    let Some(protected) = protected else {
        // In 2025-03-26 a server is its own authorization server, and need not describe itself.
        let fixed = json!({
            "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"), "code_challenge_methods_supported": ["S256"],
        });
        let issuer = metadata(oauth, &origin).await?.unwrap_or(fixed);
        let is_own = issuer["issuer"]
            .as_str()
            .and_then(|name| parse_url(name).ok())
            .is_some_and(|name| origin_and_path(&name).0 == origin);
        let discovered = Discovered { resource: format!("{origin}{path}"), scopes: Vec::new(), issuer };
        return if is_own { Ok(discovered) } else { Err(OAuthError::NotItsOwnIssuer) };
    };
    // Otherwise a server could get a token that is meant for another.
    let resource = protected["resource"].as_str().unwrap_or_default();
    let covers = |resource: Url| {
        origin_and_path(&resource).0 == origin
            && format!("{path}/").starts_with(&format!("{}/", origin_and_path(&resource).1))
    };
    if !parse_url(resource).is_ok_and(covers) {
        return Err(OAuthError::WrongResource(text::shorten(resource, 200).into_owned()));
    }
    let name = protected["authorization_servers"][0].as_str().ok_or(OAuthError::NoIssuer)?;
    let shown = text::shorten(name, 200).into_owned();
    let issuer = metadata(oauth, name).await?.ok_or_else(|| OAuthError::NoMetadata(shown.clone()))?;
    // URL libraries add a slash to a bare host.
    let bare =
        |name: &str| name.strip_suffix('/').filter(|host| host.matches('/').count() == 2).unwrap_or(name).to_owned();
    if issuer["issuer"].as_str().map(bare) != Some(bare(name)) {
        return Err(OAuthError::WrongIssuer(shown));
    }
    Ok(Discovered { resource: resource.to_owned(), scopes: strings(&protected["scopes_supported"]), issuer })
}

async fn metadata(oauth: &OAuthClient, issuer: &str) -> Result<Option<Value>, OAuthError> {
    let url = oauth.check_url(issuer).await?.0;
    let (origin, path) = origin_and_path(&url);
    let urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    first_document(oauth, urls, "token_endpoint").await
}
