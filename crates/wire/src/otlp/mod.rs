//! Sends logs to an OpenTelemetry collector: OTLP over HTTP, as binary Protobuf.

mod messages;

use std::time::{Duration, UNIX_EPOCH};

use messages::{
    AnyValue, ExportLogsServiceRequest, ExportLogsServiceResponse, InstrumentationScope, KeyValue, LogRecord, Resource,
    ResourceLogs, ScopeLogs, Status,
};
use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Url};
use rugstop_contract::{Trust, text};

use crate::http::{self, ClientError, HttpError, MAX_REPLY_BYTES, tls};

const PROTOBUF: &str = "application/x-protobuf";
const TIMEOUT: Duration = Duration::from_secs(30);

/// A client of one OpenTelemetry collector.
pub struct Collector {
    pub url: Url,
    client: Client,
    resource: Resource,
}

/// One log record to send.
pub struct Log<'a> {
    /// Since 1970.
    pub time: Duration,
    pub name: String,
    pub is_warning: bool,
    pub body: &'a str,
    pub attributes: Vec<(&'static str, String)>,
}

/// Why a collector did not take a batch of records.
#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    /// The batch is too large, or the collector rejects something in it.
    #[error("{0}")]
    BatchRejected(String),
    /// The collector is down or busy, and may have said how long to wait.
    #[error("{0}")]
    Outage(String, Option<Duration>),
    #[error("{0}")]
    Refused(String),
}

impl Collector {
    /// `headers` has the form of `OTEL_EXPORTER_OTLP_HEADERS`.
    pub fn new(mut url: Url, headers: &str, trust: &Trust, resource: &[(&str, String)]) -> Result<Self, ClientError> {
        if !url.path().trim_end_matches('/').ends_with("/logs") {
            url.set_path(&format!("{}/v1/logs", url.path().trim_end_matches('/')));
        }
        if http::is_cleartext(&url) && !trust.allows_http {
            return Err(ClientError::EventsOverHttp);
        }
        let header = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            let value = HeaderValue::from_bytes(&Vec::from_iter(percent_decode_str(value.trim())));
            Some((HeaderName::try_from(name.trim()).ok()?, value.ok()?))
        };
        let headers: Option<HeaderMap> =
            headers.split(',').filter(|pair| !pair.trim().is_empty()).map(header).collect();
        let headers = headers.ok_or(ClientError::InvalidHeaderList)?;
        let tls = tls::client_config(&url, trust, false)?.0;
        let client = http::client(&url, tls).default_headers(headers).timeout(TIMEOUT).build();
        let resource = Resource { attributes: resource.iter().map(KeyValue::new).collect() };
        Ok(Self { url, client: client.map_err(HttpError::from)?, resource })
    }

    /// Returns what the collector said of records that it took and dropped. The protocol forbids sending those again.
    pub fn send(&self, logs: &[Log]) -> Result<Option<String>, DeliveryError> {
        let scope = InstrumentationScope { name: "rugstop".to_owned() };
        let scope_logs = vec![ScopeLogs { scope, log_records: logs.iter().map(Log::record).collect() }];
        let resource_logs = vec![ResourceLogs { resource: self.resource.clone(), scope_logs }];
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, PROTOBUF);
        let exchange = async {
            let response = request.body(ExportLogsServiceRequest { resource_logs }.encode_to_vec()).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok((status, headers, http::read_body(response, MAX_REPLY_BYTES).await?))
        };
        let answer = http::runtime().map_err(|error| DeliveryError::Refused(error.to_string()))?.block_on(exchange);
        let (status, headers, body) =
            answer.map_err(|error: HttpError| DeliveryError::Outage(error.to_string(), None))?;
        let header = |name| http::header_text(&headers, name);
        let said = || {
            let message = Status::decode(&body[..]).unwrap_or_default().message;
            format!("the collector answered with HTTP {status} {}", text::shorten(&message, 200)).trim_end().to_owned()
        };
        match status {
            // A hotel's sign-in page says 200 too.
            200..300 if header(CONTENT_TYPE).contains("html") && !body.is_empty() => {
                Err(DeliveryError::Refused("a web page answered instead of a collector; check the URL".to_owned()))
            }
            200..300 => {
                let partial = ExportLogsServiceResponse::decode(&body[..]).unwrap_or_default().partial_success;
                Ok(partial.filter(|partial| partial.rejected_log_records > 0).map(|partial| {
                    let why = text::shorten(&partial.error_message, 200);
                    format!("the collector dropped {} of {} records: {why}", partial.rejected_log_records, logs.len())
                }))
            }
            400 | 413 => Err(DeliveryError::BatchRejected(said())),
            429 | 502..=504 => {
                Err(DeliveryError::Outage(said(), header(RETRY_AFTER).parse().ok().map(Duration::from_secs)))
            }
            _ => Err(DeliveryError::Refused(said())),
        }
    }
}

impl Log<'_> {
    fn record(&self) -> LogRecord {
        let (severity_number, severity) = if self.is_warning { (13, "WARN") } else { (9, "INFO") };
        LogRecord {
            time_unix_nano: self.time.as_nanos() as u64,
            observed_time_unix_nano: UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            severity_number,
            severity_text: severity.to_owned(),
            body: AnyValue { string_value: self.body.to_owned() },
            attributes: self.attributes.iter().map(KeyValue::new).collect(),
            event_name: self.name.clone(),
        }
    }
}
