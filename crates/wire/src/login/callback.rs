//! The loopback listener to which the browser is redirected after a sign-in.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use futures_util::future::select_all;
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use rugstop_contract::Registration;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::http::{address_of, is_loopback, listening, parse_url};
use crate::oauth::OAuthError;

const USUAL_REDIRECT: &str = "http://127.0.0.1/callback";

/// The sockets on which a sign-in waits for its authorization code.
pub(super) struct Callback {
    /// Never empty.
    listeners: Vec<TcpListener>,
    pub(super) redirect: String,
    pub(super) port: u16,
}

impl Callback {
    /// Listens where the client was registered. Without a registered port, `last_port` is taken if it is free.
    pub(super) async fn open(client: &Registration, last_port: Option<u16>) -> Result<Self, OAuthError> {
        let is_local = |text: &&str| parse_url(text).is_ok_and(|url| url.scheme() == "http" && is_loopback(&url));
        let registered = client.redirect_uri.as_deref().map(str::trim);
        if client.client_id.is_some() && registered.is_some_and(|text| !is_local(&text)) {
            return Err(OAuthError::RedirectNotLocal);
        }
        let written = registered.filter(is_local).unwrap_or(USUAL_REDIRECT);
        let mut url = parse_url(written)?;
        let address = url.host_str().and_then(address_of);
        let wanted = url.port().filter(|port| *port != 0).or(client.callback_port);
        let bound = match bind(address, wanted.or(last_port).unwrap_or(0)).await {
            Err(_) if wanted.is_none() => bind(address, 0).await,
            bound => bound,
        };
        let (listeners, port) = bound.map_err(OAuthError::Listen)?;
        // Providers compare the text, and a parsed URL can be spelled differently.
        let is_exact = url.port() == Some(port) || url.set_port(Some(port)).is_err();
        Ok(Self { listeners, redirect: if is_exact { written.to_owned() } else { url.into() }, port })
    }

    /// The query of the first visit that has this `state`. Any page can visit, so others are turned away.
    pub(super) async fn wait(self, state: &str) -> HashMap<String, String> {
        let (sender, mut visits) = mpsc::channel(1);
        loop {
            let stream = tokio::select! {
                Some(query) = visits.recv() => return query,
                ((stream, _), ..) = select_all(self.listeners.iter().map(|one| Box::pin(listening::accept(one)))) => stream,
            };
            let (sender, state) = (sender.clone(), state.to_owned());
            tokio::spawn(async move {
                let found = std::sync::OnceLock::new();
                let answer = |request: Request<Incoming>| {
                    let query = listening::query_of(&request);
                    let is_ours = query.get("state") == Some(&state) && found.set(query).is_ok();
                    let (status, text) = if is_ours {
                        (StatusCode::OK, "You can close this page, and go back to the terminal.\n")
                    } else {
                        (StatusCode::BAD_REQUEST, "This is not the sign-in that rugstop waits for.\n")
                    };
                    std::future::ready(listening::response(status, &[("connection", "close")], text.to_owned()))
                };
                listening::serve(stream, answer).await;
                if let Some(query) = found.into_inner() {
                    drop(sender.try_send(query));
                }
            });
        }
    }
}

/// Without an address it is `localhost`, which a browser may look for at both loopback addresses.
async fn bind(address: Option<IpAddr>, port: u16) -> io::Result<(Vec<TcpListener>, u16)> {
    let first = TcpListener::bind((address.unwrap_or(Ipv4Addr::LOCALHOST.into()), port)).await?;
    let port = first.local_addr()?.port();
    let mut listeners = vec![first];
    if address.is_none() {
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            Ok(second) => listeners.push(second),
            // The program that listens there would get the code.
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            // This machine has no IPv6.
            Err(_) => {}
        }
    }
    Ok((listeners, port))
}
