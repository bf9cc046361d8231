//! One sign-in: registering, the authorization code with PKCE, and the tokens.

mod callback;

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use callback::Callback;
use rugstop_contract::{Digest, Registration, SignIn, text};
use serde_json::{Value, json};

use crate::Upstream;
use crate::http::{Challenge, JSON, random_token, runtime};
use crate::oauth::OAuthError;
use crate::oauth::client::{self, OAuthClient, describe_error};
use crate::oauth::discovery::{Discovered, discover, strings};
use crate::oauth::tokens::take_tokens;

/// What is needed to sign a user in to one server.
pub struct Login {
    pub challenge: Challenge,
    pub registration: Registration,
    /// The only authorization server that may be used, since the client's secret belongs to it.
    pub issuer: Option<String>,
    /// A Client ID Metadata Document, for the authorization servers that take one.
    pub metadata_url: Option<String>,
    pub earlier: Option<SignIn>,
    pub timeout: Duration,
}

impl Login {
    /// `show` gets the address for the browser.
    pub fn run(self, upstream: &Upstream, show: impl FnOnce(&str)) -> Result<SignIn, OAuthError> {
        runtime()?.block_on(self.sign_in(upstream, show))
    }

    async fn sign_in(mut self, upstream: &Upstream, show: impl FnOnce(&str)) -> Result<SignIn, OAuthError> {
        // DNS can give a public address for the challenge, and a private one a moment later.
        let found = Vec::from_iter(client::addresses(&upstream.url).await.iter().map(|address| address.ip()));
        let is_private = !found.is_empty() && found.into_iter().chain(self.challenge.peer).all(client::is_private);
        let oauth = OAuthClient::new(&upstream.url, &upstream.trust, is_private);
        let discovered = discover(&oauth, &self.challenge).await?;
        let issuer = &discovered.issuer;
        let field = |key: &str| issuer[key].as_str().unwrap_or_default().to_owned();
        let named = field("issuer");
        if let Some(own) = self.issuer.as_ref().filter(|own| own.trim_end_matches('/') != named.trim_end_matches('/')) {
            return Err(OAuthError::IssuerChanged {
                known: text::shorten(own, 200).into_owned(),
                named: text::shorten(&named, 200).into_owned(),
            });
        }
        if !strings(&issuer["code_challenge_methods_supported"]).iter().any(|method| method == "S256") {
            return Err(OAuthError::NoPkce);
        }
        let mut address = oauth.check_url(&field("authorization_endpoint")).await?.0;
        oauth.check_url(&field("token_endpoint")).await?;

        self.earlier.take_if(|earlier| earlier.issuer != field("issuer"));
        let callback = Callback::open(&self.registration, self.earlier.as_ref().map(|last| last.callback_port)).await?;
        let (redirect, callback_port) = (callback.redirect.clone(), callback.port);
        let mut sign_in = SignIn {
            issuer: field("issuer"),
            resource: discovered.resource.clone(),
            token_endpoint: field("token_endpoint"),
            revocation_endpoint: issuer["revocation_endpoint"].as_str().map(str::to_owned),
            is_private,
            callback_port,
            scopes: self.scopes(&discovered),
            ..SignIn::default()
        };
        self.register(&oauth, issuer, &redirect, &mut sign_in).await?;

        let (state, verifier, scope) = (random_token()?, random_token()?, scope_of(&sign_in));
        let proof = BASE64_URL_SAFE_NO_PAD.encode(Digest::of_bytes(verifier.as_bytes()).sum());
        let query = [
            ("response_type", "code"),
            ("client_id", &sign_in.client_id),
            ("redirect_uri", &redirect),
            ("state", &state),
            ("code_challenge", &proof),
            ("code_challenge_method", "S256"),
            ("resource", &sign_in.resource),
            ("scope", &scope),
        ];
        address.query_pairs_mut().extend_pairs(query.into_iter().filter(|(_, value)| !value.is_empty()));
        show(address.as_str());
        let answer = tokio::time::timeout(self.timeout, callback.wait(&state)).await;
        let answer = answer.map_err(|_| OAuthError::TimedOut(self.timeout))?;
        let names_itself = issuer["authorization_response_iss_parameter_supported"] == true;
        if answer.get("iss").map_or(names_itself, |name| *name != sign_in.issuer) {
            return Err(OAuthError::CallbackFromOtherIssuer(text::shorten(&sign_in.issuer, 200).into_owned()));
        }
        let code = answer
            .get("code")
            .ok_or_else(|| OAuthError::SignInRefused(describe_error(302, &json!(answer)).replace("HTTP 302 ", "")))?;
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect),
            ("code_verifier", &verifier),
            ("resource", &sign_in.resource),
        ];
        match oauth.post_form(&sign_in, &sign_in.token_endpoint, &fields).await? {
            (200, reply) if take_tokens(&mut sign_in, &reply) => Ok(sign_in),
            (status, reply) => Err(OAuthError::NoToken(describe_error(status, &reply))),
        }
    }

    /// What the user or else the server asks for, and all that was needed before.
    fn scopes(&self, discovered: &Discovered) -> BTreeSet<String> {
        let earlier = self.earlier.iter().flat_map(|earlier| earlier.scopes.clone());
        let mut scopes = BTreeSet::from_iter(self.registration.scopes.clone());
        if scopes.is_empty() {
            scopes = self.challenge.scopes.clone();
        }
        if scopes.is_empty() {
            scopes.extend(discovered.scopes.clone());
        }
        scopes.extend(earlier);
        // As the only scope, `offline_access` would take the place of the server's default scopes.
        let offline =
            strings(&discovered.issuer["scopes_supported"]).into_iter().find(|scope| scope == "offline_access");
        scopes.extend(offline.filter(|_| !scopes.is_empty()));
        scopes
    }

    /// Chooses or registers the OAuth client, in the order that the specification prefers.
    async fn register(
        &self,
        oauth: &OAuthClient,
        issuer: &Value,
        redirect: &str,
        client: &mut SignIn,
    ) -> Result<(), OAuthError> {
        let methods = strings(&issuer["token_endpoint_auth_methods_supported"]);
        let takes = |method: &str| methods.iter().any(|known| known == method);
        client.posts_secret = takes("client_secret_post") && !takes("client_secret_basic");
        let document = self.metadata_url.as_ref().filter(|_| issuer["client_id_metadata_document_supported"] == true);
        // A client that was registered on the fly may have been forgotten, and has only the scopes that it named.
        let can_register = issuer["registration_endpoint"].is_string();
        let is_usable = |earlier: &&SignIn| !can_register || !earlier.is_registered_on_the_fly;
        if let Some(id) = &self.registration.client_id {
            (client.client_id, client.client_secret) = (id.clone(), self.registration.client_secret.clone());
        } else if let Some(url) = document {
            client.client_id = url.clone();
        } else if let Some(earlier) = self.earlier.as_ref().filter(is_usable) {
            (client.client_id, client.client_secret) = (earlier.client_id.clone(), earlier.client_secret.clone());
        } else {
            let endpoint = issuer["registration_endpoint"].as_str().ok_or(OAuthError::NoRegistration)?;
            let method = ["none", "client_secret_basic", "client_secret_post"]
                .into_iter()
                .find(|method| takes(method))
                .unwrap_or("none");
            let mut metadata = json!({
                "client_name": "rugstop", "application_type": "native", "redirect_uris": [redirect], "response_types": ["code"],
                "grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": method,
            });
            if !client.scopes.is_empty() {
                metadata["scope"] = scope_of(client).into();
            }
            let (status, reply) = oauth.request(endpoint, Some((JSON, metadata.to_string())), None).await?;
            let id = reply["client_id"]
                .as_str()
                .ok_or_else(|| OAuthError::RegistrationRefused(describe_error(status, &reply)))?;
            let method = reply["token_endpoint_auth_method"].as_str().or((!methods.is_empty()).then_some(method));
            client.client_id = id.to_owned();
            client.client_secret =
                reply["client_secret"].as_str().filter(|_| method != Some("none")).map(str::to_owned);
            (client.posts_secret, client.is_registered_on_the_fly) = (method == Some("client_secret_post"), true);
        }
        Ok(())
    }
}

fn scope_of(sign_in: &SignIn) -> String {
    Vec::from_iter(sign_in.scopes.iter().map(String::as_str)).join(" ")
}

/// True if the authorization server has withdrawn the tokens.
pub fn revoke(upstream: &Upstream, sign_in: &SignIn) -> bool {
    let oauth = OAuthClient::new(&upstream.url, &upstream.trust, sign_in.is_private);
    let token = sign_in.refresh_token.as_ref().or(sign_in.access_token.as_ref());
    let (Some(endpoint), Some(token), Ok(runtime)) = (&sign_in.revocation_endpoint, token, runtime()) else {
        return false;
    };
    matches!(runtime.block_on(oauth.post_form(sign_in, endpoint, &[("token", token)])), Ok((200, _)))
}
