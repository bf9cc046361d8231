//! Asks a server for everything that it offers.

mod bodies;
mod calls;
mod handshake;
mod pages;
mod recent_output;
mod session;

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;

use rugstop_contract::{Capture, ContractError, Invocation, ItemId, Limits, Revision, rpc, text};
use rugstop_inspect::secrets::{self, Scrubber};
use serde_json::Value;

use crate::Endpoint;
use crate::http::{Cause, HttpError};
pub use calls::CallOutcome;
use handshake::Handshake;
use session::Session;

/// How to connect to a server, and how much to ask it for.
#[derive(Clone)]
pub struct ListingOptions {
    /// The name to give in place of rugstop's own.
    pub client: Option<&'static str>,
    pub timeout: Duration,
    pub limits: Limits,
    /// Try this revision's kind of handshake first.
    pub preferred: Option<Revision>,
    /// Offer no other revision.
    pub only: Option<Revision>,
    pub skip_resources: bool,
    /// Read every resource and argument-free prompt, and not only those that are instructions.
    pub all_bodies: bool,
    /// Bodies that have a pin, and are read even if nothing lists them.
    pub pinned_bodies: Vec<ItemId>,
}

/// Why a server could not be listed. It may hold text of the server's, but no secret.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ListingError {
    reason: String,
    /// What kept a remote server from answering.
    pub cause: Option<Cause>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("ended before it had answered ({})", .0.map_or("it closed its output".to_owned(), |status| status.to_string()))]
    Ended(Option<ExitStatus>),
    #[error("ended when it was given its own empty cursor")]
    EndedByEmptyCursor,
    #[error("timed out after {:?} waiting for `{method}`; allow more time with --timeout", timeout)]
    TimedOut { method: String, timeout: Duration },
    #[error("{}: {message}", code.map_or(format!("refused `{method}`"), |code| format!("answered `{method}` with error {code}")))]
    Refused { method: String, code: Option<i64>, message: String },
    #[error("sent a message that is refused: {0}")]
    Unreadable(rpc::Error),
    #[error("sent a message larger than the limit of {0} MiB (`message-mib` under [limits] in rugstop.toml)")]
    TooLarge(usize),
    #[error("answered `{0}` with a malformed result")]
    Malformed(&'static str),
    #[error("{0}")]
    Remote(HttpError),
    #[error(transparent)]
    Contract(#[from] ContractError),
}

/// Starts the server, lists it, and ends it.
pub fn capture(endpoint: &Endpoint, options: &ListingOptions) -> Result<Capture, ListingError> {
    capture_and_call(endpoint, options, &[]).map(|(capture, _)| capture)
}

/// Like [`capture`], and then makes these tool calls in order, until one of them ends the session.
/// A server that crashes on a handshake, or on its own empty cursor, is started once more.
pub fn capture_and_call(
    endpoint: &Endpoint,
    options: &ListingOptions,
    calls: &[Value],
) -> Result<(Capture, Vec<CallOutcome>), ListingError> {
    let mut handshake = Handshake::new(revisions(options));
    let first_error = match attempt(endpoint, options, &mut handshake, calls, true) {
        Ok(capture) => return Ok(capture),
        Err(error) => error,
    };
    match handshake.retry() {
        Some(mut handshake) => attempt(endpoint, options, &mut handshake, calls, true)
            .map_err(|error| if handshake.is_open() { error } else { first_error }),
        None => Err(first_error),
    }
}

/// `initialize` goes first. Every client opens with it, whereas `server/discover` crashes or
/// stalls some older servers, and a server of both eras shows more of itself in the older one.
fn revisions(options: &ListingOptions) -> VecDeque<Revision> {
    use Revision::{Jul2026, Jun2025, Mar2025, Nov2024, Nov2025};
    match (options.only, options.preferred) {
        (Some(only), _) => [only].into(),
        (_, Some(Jul2026)) => [Jul2026, Nov2025, Jun2025, Mar2025, Nov2024].into(),
        _ => [Nov2025, Jul2026, Jun2025, Mar2025, Nov2024].into(),
    }
}

fn attempt(
    endpoint: &Endpoint,
    options: &ListingOptions,
    handshake: &mut Handshake,
    calls: &[Value],
    follows_empty_cursor: bool,
) -> Result<(Capture, Vec<CallOutcome>), ListingError> {
    let invocation = &endpoint.invocation;
    let fail = |reason: String| ListingError { reason: without_secrets(&reason, invocation), cause: None };
    let session = Session::start(endpoint, options);
    let mut session = session.map_err(|error| fail(format!("cannot start `{}`: {error}", invocation.program)))?;
    session.follows_empty_cursor = follows_empty_cursor;
    let listed = handshake.run(&mut session).and_then(|server_info| pages::list_all(&mut session, server_info));
    let listed = listed.and_then(|capture| bodies::read_all(&mut session, capture));
    let listed = listed.map(|capture| (capture, calls::make(&mut session, calls, invocation)));
    let last_output = session.close();
    if matches!(listed, Err(Failure::EndedByEmptyCursor)) {
        return attempt(endpoint, options, &mut Handshake::new(revisions(options)), calls, false);
    }
    listed.map_err(|failure| {
        let mut error = fail(format!("{failure}{last_output}"));
        if let Failure::Remote(remote) = failure {
            error.cause = Some(remote.cause);
        }
        error
    })
}

/// A failing server often prints its own configuration.
fn without_secrets(reason: &str, invocation: &Invocation) -> String {
    let mut scrubber = Scrubber::for_server(invocation);
    for (name, value) in std::env::vars_os().filter(|(name, _)| secrets::is_secret_name(&name.to_string_lossy())) {
        scrubber.add_setting(&name.to_string_lossy(), &value.to_string_lossy());
    }
    let reason = scrubber.scrub(reason);
    let reason = secrets::redact(&reason);
    // Shorten last, because a secret that was cut short would not be recognised.
    reason.lines().map(|line| text::shorten(line, 400)).collect::<Vec<_>>().join("\n")
}
