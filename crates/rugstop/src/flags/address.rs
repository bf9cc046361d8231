//! The flags that name a remote server.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueHint;
use rugstop_clients::URL_FROM_VARIABLE;
use rugstop_contract::{Identity, Remote, Trust};

use crate::terminal;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "A remote server")]
pub(crate) struct Address {
    /// The server's URL; `env:NAME` reads it from a variable, which keeps it out of the process list
    #[arg(long, aliases = ["server-url", "http-url", "uri"], requires = "name")]
    pub(crate) url: Option<String>,
    /// Send this header, given as 'NAME: VALUE'
    #[arg(long, short = 'H', requires = "url")]
    header: Vec<String>,
    /// Send a header with its value from a variable, which keeps it out of the process list
    #[arg(long, value_name = "NAME[=VARIABLE]", requires = "url")]
    header_env: Vec<String>,
    /// Send the bearer token that is in this variable
    #[arg(long, value_name = "VARIABLE", requires = "url")]
    bearer_env: Option<String>,
    /// With `sse`, try the older HTTP+SSE transport first
    #[arg(long, value_name = "http|sse", value_hint = ValueHint::Other, requires = "url")]
    transport: Option<String>,
    /// Trust the CA certificates in this file instead of the system's
    #[arg(long, alias = "ca", value_name = "PEM", requires = "url")]
    ca_file: Option<PathBuf>,
    /// Send this client certificate to the server
    #[arg(long, value_name = "PEM", requires = "url")]
    client_cert: Option<PathBuf>,
    /// The client certificate's private key, if it is in a separate file
    #[arg(long, value_name = "PEM", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// Pin the server's `key` or its `ca` in the lock; add `:sha256:HEX` to require a specific one
    #[arg(long, value_hint = ValueHint::Other, requires = "url")]
    pin: Option<Identity>,
    /// Allow unencrypted HTTP to other machines
    #[arg(long, requires = "url")]
    allow_http: bool,
}

impl Address {
    /// The URL and the headers are checked here, because an error from the argument parser would repeat a secret in them.
    pub(crate) fn remote(&self) -> Result<Option<Remote>> {
        let Some(url) = self.url.as_deref().map(str::trim) else {
            ensure!(*self == Self::default(), "the flags for a remote server need --url, and take no command");
            return Ok(None);
        };
        let url = match url.strip_prefix(URL_FROM_VARIABLE) {
            Some(name) => std::env::var(name).map_err(|_| anyhow!("--url: the variable `{name}` is not set"))?,
            None => url.to_owned(),
        };
        let url = url.trim();
        rugstop_wire::parse_url(url).map_err(|error| anyhow!("--url: {error}"))?;
        let mut remote = Remote { url: url.to_owned(), ..Remote::default() };
        for header in &self.header {
            let (name, value) = header.split_at(header.find([':', '=']).context("--header takes `Name: value`")?);
            ensure!(!name.trim().is_empty(), "--header takes `Name: value`");
            remote.headers.insert(name.trim().to_owned(), value[1..].trim().to_owned());
        }
        let named = self.header_env.iter().map(|named| (named.split_once('=').unwrap_or((named, named)), ""));
        for ((name, variable), lead) in
            named.chain(self.bearer_env.as_deref().map(|variable| (("Authorization", variable), "Bearer ")))
        {
            match std::env::var(variable).ok().filter(|value| !value.is_empty() && !is_unexpanded(value)) {
                Some(value) => drop(remote.headers.insert(name.to_owned(), format!("{lead}{value}"))),
                None => terminal::warn(&format!("`{variable}` is not set, so the header {name} is left out")),
            }
        }
        let Self { ca_file, client_cert, client_key, pin, allow_http, transport, .. } = self.clone();
        let is_known = |name: &String| ["http", "sse", "remote"].iter().any(|part| name.to_lowercase().contains(part));
        ensure!(transport.as_ref().is_none_or(is_known), "--transport is `http` or `sse`");
        remote.expects_sse = transport.is_some_and(|name| name.eq_ignore_ascii_case("sse"));
        remote.trust = Trust { ca_file, client_cert, client_key, pin, allows_http: allow_http };
        Ok(Some(remote))
    }
}

/// Some clients pass a reference to a variable on as it is, when that is not set.
fn is_unexpanded(value: &str) -> bool {
    value.ends_with('}') && value.split(' ').next_back().is_some_and(|word| word.starts_with("${"))
}
