//! Where the browser comes back to, on loopback.

use std::collections::HashMap;
use std::convert::Infallible;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

/// The query of the first visit that has this `state`. Any page can visit, so others are turned away.
pub(super) async fn wait(listener: TcpListener, state: &str) -> HashMap<String, String> {
    let (tell, mut visits) = mpsc::channel(1);
    loop {
        let stream = tokio::select! {
            Some(query) = visits.recv() => return query,
            Ok((stream, _)) = listener.accept() => stream,
        };
        let (tell, state) = (tell.clone(), state.to_owned());
        tokio::spawn(async move {
            let found = std::sync::OnceLock::new();
            let answer = |request: Request<Incoming>| {
                let url = Url::parse(&format!("http://localhost{}", request.uri()));
                let query: HashMap<_, _> = url.iter().flat_map(|url| url.query_pairs().into_owned()).collect();
                let is_ours = query.get("state") == Some(&state) && found.set(query).is_ok();
                let text = if is_ours {
                    "You can close this page, and go back to the terminal.\n"
                } else {
                    "This is not the sign-in that rugstop waits for.\n"
                };
                let mut response = Response::new(text.to_owned());
                *response.status_mut() = if is_ours { StatusCode::OK } else { StatusCode::BAD_REQUEST };
                std::future::ready(Ok::<_, Infallible>(response))
            };
            drop(
                http1::Builder::new()
                    .keep_alive(false)
                    .serve_connection(TokioIo::new(stream), service_fn(answer))
                    .await,
            );
            found.into_inner().map(|query| tell.try_send(query))
        });
    }
}
