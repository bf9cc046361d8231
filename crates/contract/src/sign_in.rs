//! What signing in to a remote server leaves in the vault. It holds secrets, so it has no `Debug`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The OAuth client and tokens for one remote server.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SignIn {
    /// The client and the tokens are this issuer's, and go to no other.
    pub issuer: String,
    pub resource: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    /// The server was on a private address, so those endpoints may be too.
    pub is_private: bool,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The secret goes in a form's fields, and not in a header.
    pub posts_secret: bool,
    pub is_registered_on_the_fly: bool,
    pub callback_port: u16,
    /// What was asked for, and what the server has demanded since.
    pub scopes: BTreeSet<String>,
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    /// In seconds since 1970.
    pub renew_at: Option<u64>,
}
