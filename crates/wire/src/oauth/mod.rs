//! OAuth for remote servers: finding the authorization server, and renewing tokens.

pub(crate) mod client;
pub(crate) mod discovery;
mod error;
pub(crate) mod tokens;

pub use error::OAuthError;
pub use tokens::TokenStore;
pub(crate) use tokens::Tokens;
