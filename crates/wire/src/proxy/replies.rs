//! HTTP responses.

use std::convert::Infallible;

use futures_util::stream::{BoxStream, StreamExt};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::header::{HeaderValue, WWW_AUTHENTICATE};
use hyper::{Response, StatusCode};
use rugstop_contract::json;
use serde_json::{Value, json};

use crate::http::JSON;
use crate::http::events::Event;
use crate::http::listening::response;
use crate::upstream::EVENT_STREAM;

pub(super) const INVALID_REQUEST: i64 = -32600;

/// The status and the message with which a request is turned away.
pub(super) type Refusal = (StatusCode, &'static str);
pub(super) type Reply = Response<Either<Full<Bytes>, StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>>;

pub(super) fn whole(status: StatusCode, body: Vec<u8>) -> Reply {
    let headers: &[_] = if body.is_empty() { &[] } else { &[("content-type", JSON)] };
    response(status, headers, Either::Left(body.into()))
}

pub(super) fn error_line(id: Option<&Value>, code: i64, message: &str) -> Vec<u8> {
    json::compact(&json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }))
}

pub(super) fn refusal(status: StatusCode, message: &str) -> Reply {
    let mut reply = whole(status, error_line(None, INVALID_REQUEST, message));
    if status == 401 {
        reply.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    reply
}

/// The events are polled only as fast as the client reads, and are dropped when it hangs up.
pub(super) fn streamed(events: BoxStream<'static, Event>) -> Reply {
    let frames = events.map(|event| Ok(Frame::data(event.to_bytes())));
    let headers =
        [("content-type", EVENT_STREAM), ("cache-control", "no-cache, no-transform"), ("x-accel-buffering", "no")];
    response(StatusCode::OK, &headers, Either::Right(StreamBody::new(frames.boxed())))
}
