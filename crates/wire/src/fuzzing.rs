//! Lets the fuzzer call the private parsers of HTTP and of pipes.

#![allow(clippy::unwrap_used, reason = "a panic is how a finding is reported")]

use std::convert::Infallible;
use std::io::Read;

use futures_util::{FutureExt, stream};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use hyper::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use rugstop_contract::{Limits, SignIn, json, rpc};

use crate::http::Challenge;
use crate::http::events::EventStream;
use crate::http::mcp_headers::McpHeaders;
use crate::lines::{Line, Lines};
use crate::oauth::tokens::take_tokens;

/// Each event as it would be passed on.
fn events(bytes: &[u8], chunk: usize) -> Vec<Bytes> {
    let frame = |piece| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(piece)));
    let body = reqwest::Body::wrap(StreamBody::new(stream::iter(Vec::from_iter(bytes.chunks(chunk).map(frame)))));
    let mut events = EventStream::new(hyper::Response::new(body).into(), 1 << 20);
    std::iter::from_fn(|| events.next().now_or_never().unwrap().unwrap()).map(|event| event.to_bytes()).collect()
}

/// No byte is lost or repeated, and a line is whole just when it is within the limit.
fn check_pipe(bytes: &[u8]) {
    const LIMIT: usize = 40;
    let (early, late) = bytes.split_at(bytes.first().map_or(0, |cut| usize::from(*cut).min(bytes.len())));
    let (mut lines, mut read, mut whole) = (Lines::new(early.chain(late), LIMIT), Vec::new(), Vec::new());
    while let Some(line) = lines.next() {
        let (Line::Complete(piece) | Line::TooLong(piece)) = line;
        read.extend_from_slice(piece);
        if matches!(line, Line::Complete(_)) {
            whole.push(piece.trim_ascii_end().to_vec());
        }
    }
    assert!(read == bytes || read == [bytes, b"\n"].concat());
    let short = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.strip_suffix(b"\n").unwrap_or(line).len() <= LIMIT);
    assert_eq!(whole, Vec::from_iter(short.map(<[u8]>::trim_ascii_end)));
}

/// Feeds the bytes to each parser, and panics if one of them breaks an invariant.
pub fn check(bytes: &[u8]) {
    check_pipe(bytes);
    let whole = events(bytes, usize::MAX);
    assert_eq!(events(bytes, 3), whole, "the way that a stream is cut changed its events");
    assert!(whole.iter().all(|event| events(event, usize::MAX).len() <= 1), "an event would be read as two");

    for mut line in rpc::split(rpc::Side::Server, rpc::line_of(bytes.to_vec()), &Limits::default()) {
        assert_eq!(memchr::memchr2(b'\n', b'\r', &line), Some(line.len() - 1));
        if rpc::request_id(&line).or(rpc::reply_id(&line)).is_some() && json::parse(&line, 64).is_ok() {
            rpc::replace(&mut line, &["id"], &7.into());
            assert_eq!(json::parse(&line, 64).unwrap()["id"], 7);
        }
    }
    let header = HeaderValue::from_bytes(bytes).map(|value| (WWW_AUTHENTICATE, value));
    Challenge::parse(&HeaderMap::from_iter(header), None);
    if let Ok(message) = json::parse(bytes, 64) {
        let (mut mcp_headers, mut headers) = (McpHeaders::default(), HeaderMap::new());
        mcp_headers.learn(&message);
        mcp_headers.set(&mut headers, &message);
        assert_eq!(mcp_headers.mismatch(&headers, &message), None);
        take_tokens(&mut SignIn::default(), &message);
    }
}
