//! Reads one side's lines, has the guard judge them, and writes them to the other side.

use std::io::{self, BufRead, Read, Write};
use std::time::Instant;

use rugstop_contract::text;
use rugstop_guard::{LineAction, Outline, ParsedLine, Side, Verdict};
use tokio::sync::mpsc::Receiver;

use super::Connection;
use crate::bridge::Incoming;
use crate::lines::{Line, Lines};

/// The client's next request is not taken while this much waits for a list.
const MAX_HELD: usize = 1 << 20;

/// Returns when the source ends. An error means that the client can no longer be written to.
pub(super) fn from_pipe(connection: &Connection, from: Side, source: impl Read) -> io::Result<()> {
    let limits = connection.guard.lock().limits();
    let mut lines = Lines::new(source, limits.message_bytes);
    let mut outline = Outline::default();
    while let Some(line) = lines.next() {
        match line {
            Line::Complete(line) => judge(connection, from, ParsedLine::line(from, line, &limits), line)?,
            Line::TooLong(piece) => {
                outline.read(piece);
                if piece.ends_with(b"\n") {
                    judge(connection, from, ParsedLine::too_long(from, std::mem::take(&mut outline), &limits), piece)?;
                } else if !connection.guard.lock().enforces() {
                    send_onward(connection, from, [piece])?;
                }
            }
        }
    }
    Ok(())
}

pub(super) fn from_bridge(connection: &Connection, mut incoming: Receiver<Incoming>) -> io::Result<()> {
    let limits = connection.guard.lock().limits();
    loop {
        match incoming.blocking_recv() {
            Some(Incoming::Line(line)) => {
                judge(connection, Side::Server, ParsedLine::line(Side::Server, &line, &limits), &line)?
            }
            Some(Incoming::Lost(id, error)) => {
                connection.consult(|guard, now| guard.give_up(&id, &error.for_client(), &error.to_string(), now));
            }
            Some(Incoming::End) | None => return Ok(()),
        }
    }
}

fn judge(connection: &Connection, from: Side, parsed: ParsedLine, line: &[u8]) -> io::Result<()> {
    let mut guard = connection.guard.lock();
    // The server may need the client's reply before it can list.
    if from == Side::Client && parsed.has_request() {
        connection.released.wait_while(&mut guard, |guard| guard.held_bytes() > MAX_HELD);
    }
    let was_held_back = guard.held_bytes() > MAX_HELD;
    let Verdict { action, to_client, to_server } = guard.judge(parsed, Instant::now());
    let (onward, back) = match from {
        Side::Client => (to_server, to_client),
        Side::Server => {
            // Under the lock, so that a released call stays ahead of the client's next.
            connection.server.enqueue(to_server);
            (to_client, Vec::new())
        }
    };
    drop(guard);
    if was_held_back {
        connection.released.notify_all();
    }
    if action == LineAction::Divert && !line.trim_ascii().is_empty() {
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        let shown = text::inline(&connection.guard.lock().vault().scrub(&line)) + "\n";
        drop(io::stderr().write_all(shown.as_bytes()));
    } else if action == LineAction::Pass || !onward.is_empty() {
        let passed = (action == LineAction::Pass).then_some(line);
        send_onward(connection, from, passed.into_iter().chain(onward.iter().map(Vec::as_slice)))?;
    }
    if from == Side::Server {
        connection.guard.lock().record_results();
    }
    if back.is_empty() { Ok(()) } else { connection.client.send(back.iter().map(Vec::as_slice)) }
}

fn send_onward<'a>(connection: &Connection, from: Side, lines: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
    match from {
        Side::Server => connection.client.send(lines),
        // A server that has stopped reading is noticed when it ends.
        Side::Client => connection.server.send(lines).or(Ok(())),
    }
}

/// Passes on the server's log without the vault's secrets.
pub(super) fn scrub_log(connection: &Connection, log: impl Read) {
    let (mut log, mut line) = (io::BufReader::new(log), Vec::new());
    while log.by_ref().take(MAX_HELD as u64).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let scrubbed = connection.guard.lock().vault().scrub(&String::from_utf8_lossy(&line)).into_owned();
        drop(io::stderr().write_all(scrubbed.as_bytes()));
        line.clear();
    }
}
