//! HTTP as a server: what the reverse proxy, the review page and a sign-in's callback share.

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rugstop_contract::Digest;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use super::SystemError;

/// For a handshake, and for the head of a request.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn bind(address: SocketAddr) -> Result<(SocketAddr, TcpListener), SystemError> {
    let _inside = super::runtime()?.enter();
    let bound = std::net::TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        Ok((listener.local_addr()?, TcpListener::from_std(listener)?))
    });
    bound.map_err(|error| SystemError::Listen(address, error))
}

pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                drop(stream.set_nodelay(true));
                return (stream, from);
            }
            // Out of descriptors, most likely.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Answers one connection's requests until it ends.
pub(crate) async fn serve<B, F>(stream: impl AsyncRead + AsyncWrite + Unpin, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let service = service_fn(|request| async { Ok::<_, Infallible>(answer(request).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(TIMEOUT);
    drop(builder.serve_connection(TokioIo::new(stream), service).await);
}

pub(crate) fn response<B>(status: StatusCode, headers: &[(&'static str, &'static str)], body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in headers {
        response.headers_mut().insert(*name, HeaderValue::from_static(value));
    }
    response
}

/// Tokens are compared as digests, so that the time a comparison takes reveals nothing about them.
pub(crate) fn token_digest(token: &str) -> Digest {
    Digest::of_bytes(token.trim().as_bytes())
}

pub(crate) fn bearer_tokens<B>(request: &Request<B>) -> impl Iterator<Item = Digest> {
    let headers = request.headers().get_all(AUTHORIZATION).into_iter();
    let parts = headers.filter_map(|header| header.to_str().ok()?.split_once(' '));
    parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token_digest(token))
}

pub(crate) fn query_of<B>(request: &Request<B>) -> HashMap<String, String> {
    let url = reqwest::Url::parse(&format!("http://localhost{}", request.uri()));
    url.iter().flat_map(|url| url.query_pairs().into_owned()).collect()
}
