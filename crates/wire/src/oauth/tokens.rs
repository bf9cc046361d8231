//! The access token for each request, renewed when it has to be.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::bail;
use reqwest::Url;
use rugstop_contract::{SignIn, Trust};
use serde_json::Value;

use super::client::{OAuthClient, describe_error};
use crate::http::credentials::Credentials;
use crate::http::{Cause, HttpError, runtime};

/// Keeps one server's sign-in where every process of the user's finds it.
pub trait TokenStore: Send + Sync {
    fn current(&self) -> Option<Arc<SignIn>>;
    /// Edits the sign-in while no other process can, because a refresh token may be good for one use only.
    fn edit(&self, edit: &mut dyn FnMut(&mut SignIn) -> anyhow::Result<()>) -> anyhow::Result<()>;
}

/// Supplies a server's access token, and renews it when it is old or refused.
pub(crate) struct Tokens {
    pub(crate) store: Arc<dyn TokenStore>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Copies the tokens from a token endpoint's reply. False if it has no bearer token.
pub(crate) fn take_tokens(sign_in: &mut SignIn, reply: &Value) -> bool {
    let is_bearer = reply["token_type"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
    let Some(token) = reply["access_token"].as_str().filter(|_| is_bearer) else { return false };
    let lifetime = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    sign_in.access_token = Some(token.to_owned());
    sign_in.refresh_token = reply["refresh_token"].as_str().map(str::to_owned).or(sign_in.refresh_token.take());
    sign_in.renew_at = lifetime.map(|seconds| now().saturating_add(seconds - (seconds / 10).min(60)));
    true
}

impl Tokens {
    pub(crate) fn is_signed_in(&self) -> bool {
        self.store.current().is_some_and(|known| known.access_token.is_some() || known.refresh_token.is_some())
    }

    /// `refused` is a token that the server has just turned down. The scrubber learns each token before it is used.
    pub(crate) async fn get(
        &self,
        refused: Option<String>,
        server: &Url,
        trust: &Trust,
        sent: &Credentials,
    ) -> Result<Option<String>, HttpError> {
        let current = || self.store.current().inspect(|sign_in| sent.add(sign_in));
        let Some(known) = current() else { return Ok(None) };
        let is_stale =
            (refused.is_some() && refused == known.access_token) || known.renew_at.is_some_and(|time| time <= now());
        if !is_stale || known.refresh_token.is_none() {
            return Ok(known.access_token.clone());
        }
        let oauth = OAuthClient::new(server, trust, known.is_private);
        let renewed = self.edit(move |sign_in| match sign_in.refresh_token.clone() {
            Some(token) if sign_in.access_token == known.access_token => {
                runtime()?.block_on(refresh(&oauth, sign_in, &token))
            }
            // Another request or process has been quicker.
            _ => Ok(()),
        });
        // A token is renewed before it expires, so one that nobody has refused may still be good.
        if let Some(problem) = renewed.await.err().filter(|_| refused.is_some()) {
            return Err(Cause::Unreachable.with(format!("its token cannot be renewed: {problem:#}")));
        }
        Ok(current().and_then(|sign_in| sign_in.access_token.clone()))
    }

    /// Records scopes that the server demands, so that the next `login` asks for them too.
    pub(crate) async fn add_scopes(&self, scopes: BTreeSet<String>) {
        if self.store.current().is_some_and(|known| !scopes.is_subset(&known.scopes)) {
            let noted = self.edit(move |sign_in| {
                sign_in.scopes.extend(scopes.clone());
                Ok(())
            });
            drop(noted.await);
        }
    }

    async fn edit(
        &self,
        mut edit: impl FnMut(&mut SignIn) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || store.edit(&mut edit)).await?
    }
}

async fn refresh(oauth: &OAuthClient, sign_in: &mut SignIn, token: &str) -> anyhow::Result<()> {
    let fields = [("grant_type", "refresh_token"), ("refresh_token", token), ("resource", &sign_in.resource)];
    match oauth.post_form(sign_in, &sign_in.token_endpoint, &fields).await? {
        (200, reply) if take_tokens(sign_in, &reply) => {}
        (200 | 400 | 401 | 403, _) => (sign_in.access_token, sign_in.refresh_token) = (None, None),
        (status, reply) => bail!(describe_error(status, &reply)),
    }
    Ok(())
}
