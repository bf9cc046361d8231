//! The flags that make a guard a reverse proxy.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::Result;
use rugstop_store::files;
use rugstop_wire::ListenConfig;

const TOKEN_VARIABLE: &str = "RUGSTOP_TOKEN";

#[derive(clap::Args)]
#[command(next_help_heading = "As a reverse proxy")]
pub(super) struct Listening {
    /// Listen for clients on this port, in place of stdio; 0 picks a free port
    #[arg(long, requires = "url")]
    port: Option<u16>,
    /// Listen on this address; any but a loopback address needs a token or client certificates [default: 127.0.0.1]
    #[arg(long, alias = "host", value_name = "ADDRESS", requires = "port")]
    listen: Option<IpAddr>,
    /// Clients must send the bearer token in this file; needed if the proxy adds credentials [default: the one in RUGSTOP_TOKEN, if any]
    #[arg(long, value_name = "FILE", requires = "port")]
    token_file: Option<PathBuf>,
    /// Serve HTTPS with this certificate
    #[arg(long, value_name = "PEM", requires = "port")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, if it is in another file
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Clients must have a certificate from this CA
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
    /// Allow plain HTTP on an address that is not loopback, such as behind a proxy that terminates TLS
    #[arg(long, requires = "port")]
    listen_http: bool,
    /// Also accept requests for this host name
    #[arg(long, value_name = "NAME", requires = "port")]
    allow_host: Vec<String>,
    /// Also accept requests from web pages of this origin
    #[arg(long, value_name = "ORIGIN", requires = "port")]
    allow_origin: Vec<String>,
}

impl Listening {
    pub(super) fn listen_config(&self) -> Result<Option<ListenConfig>> {
        let Some(port) = self.port else { return Ok(None) };
        let token = self.token_file.as_deref().map(files::read_text).transpose()?;
        Ok(Some(ListenConfig {
            address: (self.listen.unwrap_or(Ipv4Addr::LOCALHOST.into()), port).into(),
            token: token.or(std::env::var(TOKEN_VARIABLE).ok()).map(|token| token.trim().to_owned()),
            tls_cert: self.tls_cert.clone(),
            tls_key: self.tls_key.clone(),
            client_ca: self.client_ca.clone(),
            allows_http: self.listen_http,
            hosts: self.allow_host.clone(),
            origins: self.allow_origin.clone(),
        }))
    }
}
