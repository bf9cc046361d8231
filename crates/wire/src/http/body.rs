//! The body of a response, unpacked as it is read.
//!
//! reqwest can unpack bodies itself, but it knows only one spelling of each encoding, and stops after a gzip member.

use std::io::{self, ErrorKind};
use std::pin::Pin;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::BodyDataStream;
use hyper::body::Bytes;
use reqwest::Response;
use reqwest::header::CONTENT_ENCODING;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Cause, HttpError, header_text};

/// The value of `Accept-Encoding`.
pub(super) const ENCODINGS: &str = "gzip,deflate";
const UNSUPPORTED: [&str; 3] = ["br", "zstd", "compress"];
const CHUNK_BYTES: usize = 32 << 10;

/// Reads a body in chunks, with its `Content-Encoding` undone.
pub(super) struct BodyReader {
    chunks: Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send + Sync>>,
    unsupported: Option<&'static str>,
    has_begun: bool,
}

impl BodyReader {
    pub(super) fn new(response: Response) -> Self {
        let encoding = header_text(response.headers(), CONTENT_ENCODING).to_ascii_lowercase();
        let raw = BodyDataStream::new(reqwest::Body::from(response)).map_err(io::Error::other);
        Self {
            chunks: match encoding.as_str() {
                "gzip" | "x-gzip" => {
                    let mut decoder = GzipDecoder::new(StreamReader::new(raw));
                    decoder.multiple_members(true);
                    Box::pin(ReaderStream::with_capacity(decoder, CHUNK_BYTES))
                }
                "deflate" => {
                    Box::pin(ReaderStream::with_capacity(ZlibDecoder::new(StreamReader::new(raw)), CHUNK_BYTES))
                }
                // Some servers put a character set here, so an unknown name is ignored.
                _ => Box::pin(raw),
            },
            unsupported: UNSUPPORTED.into_iter().find(|name| *name == encoding),
            has_begun: false,
        }
    }

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, HttpError> {
        match (self.chunks.next().await, self.unsupported) {
            (None, _) => Ok(None),
            (Some(Ok(_)), Some(encoding)) => Err(Cause::Encoding(encoding).into()),
            (Some(Ok(chunk)), None) => {
                self.has_begun = true;
                Ok(Some(chunk))
            }
            // An empty body may name an encoding too.
            (Some(Err(error)), _) if error.kind() == ErrorKind::UnexpectedEof && !self.has_begun => Ok(None),
            (Some(Err(error)), _) => Err(match error.downcast::<reqwest::Error>() {
                Ok(error) => error.into(),
                Err(error) => Cause::Dropped.with(error.to_string()),
            }),
        }
    }
}
