//! Where the browser comes back to, on loopback.

use std::collections::HashMap;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::{Request, Response, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::http::listening;

/// The query of the first visit that has this `state`. Any page can visit, so others are turned away.
pub(super) async fn wait(listener: TcpListener, state: &str) -> HashMap<String, String> {
    let (tell, mut visits) = mpsc::channel(1);
    loop {
        let stream = tokio::select! {
            Some(query) = visits.recv() => return query,
            (stream, _) = listening::accept(&listener) => stream,
        };
        let (tell, state) = (tell.clone(), state.to_owned());
        tokio::spawn(async move {
            let found = std::sync::OnceLock::new();
            let answer = |request: Request<Incoming>| {
                let query = listening::query_of(&request);
                let is_ours = query.get("state") == Some(&state) && found.set(query).is_ok();
                let text = if is_ours {
                    "You can close this page, and go back to the terminal.\n"
                } else {
                    "This is not the sign-in that rugstop waits for.\n"
                };
                let mut response = Response::new(text.to_owned());
                *response.status_mut() = if is_ours { StatusCode::OK } else { StatusCode::BAD_REQUEST };
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                std::future::ready(response)
            };
            listening::serve(stream, answer).await;
            found.into_inner().map(|query| tell.try_send(query))
        });
    }
}
