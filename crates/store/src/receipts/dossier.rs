//! The whole log with its receipts as one signed JSON file, with a receipt or a record on each line.
//!
//! A record's fields follow the names in draft-sharif-agent-audit-trail. `action_detail` is the event, byte for byte.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Digest, Limits, json};
use rugstop_guard::Mode;
use serde_json::{Value, json};

use super::{Problem, ProblemKind, Verification, each_line, ledger, walk};
use crate::Folders;
use crate::events::LoggedEvent;
use crate::files::{self, Access};
use crate::signing::{self, Purpose, Signers};

const VERSION: u64 = 1;
const OPENING: &str = r#"{"format":"rugstop-dossier","version":"#;
const DETAIL: &str = r#"{"action_detail":"#;

/// Writes and signs the dossier at `path`, and calls `on_event` with each event in it.
pub fn write(folders: &Folders, path: &Path, mut on_event: impl FnMut(&LoggedEvent)) -> Result<Verification> {
    let verification = files::write_with(path, Access::Private, |file| {
        let (mut out, key) = (BufWriter::new(file), json!(ledger::key(folders)?.public_line()));
        let now = jiff::Timestamp::now();
        write!(out, r#"{OPENING}{VERSION},"exported":"{now:.0}","public_key":{key},"receipts":["#)?;
        let (mut separator, mut is_at_records) = ("\n", false);
        // An event has the client's version only when that is new, and a record has it always.
        let (mut last_session, mut client_version) = (String::new(), None);
        let verification = walk(folders, None, None, |session, line| {
            let Some(text) = line.strip_suffix(b"\n").map(<[u8]>::trim_ascii) else { return Ok(()) };
            // A line that is not JSON would break this file. The findings report it.
            let Ok(value) = json::parse(text, Limits::MAX_NESTING + 1) else { return Ok(()) };
            let mut entry = text.to_vec();
            if let Some(session) = session {
                if !is_at_records {
                    (separator, is_at_records) = ("\n],\"records\":[\n", true);
                }
                let event = LoggedEvent::from_json(value);
                on_event(&event);
                if last_session != session || event.client_version.is_some() {
                    (last_session, client_version) = (session.to_owned(), event.client_version.clone());
                }
                let rest = json::compact(&record(session, client_version.as_deref(), &event));
                entry = [DETAIL.as_bytes(), text, b",", &rest[1..]].concat();
            }
            out.write_all(separator.as_bytes())?;
            separator = ",\n";
            Ok(out.write_all(&entry)?)
        })?;
        let no_records = if is_at_records { "" } else { r#""records":[],"# };
        writeln!(out, "\n],{no_records}\"verification\":{}}}", json!(verification))?;
        out.flush()?;
        Ok(verification)
    })?;
    sign(folders, path)?;
    Ok(verification)
}

/// Puts a signature beside a file of the dossier.
pub fn sign(folders: &Folders, path: &Path) -> Result<()> {
    let signature = ledger::key(folders)?.sign(Purpose::Dossier, open(path)?)?;
    files::write(&signing::signature_path(path), signature.as_bytes(), Access::Private)
}

/// The finding, if the signature beside `path` is missing or does not fit.
pub fn check_signature(path: &Path, signers: &Signers) -> Result<Option<Problem>> {
    let error = signers.check_file(Purpose::Dossier, path, open(path)?).err();
    Ok(error.map(|error| Problem::new(ProblemKind::Damaged, format!("{}: {error:#}", path.display()))))
}

/// Checks the file's signature, and then its records against its receipts as if they were the log.
pub fn verify(path: &Path, signers: Signers, head: Option<Digest>) -> Result<Verification> {
    let unsigned = check_signature(path, &signers)?;
    let (mut verification, mut session, mut is_open) = (Verification::new(Some(signers), head), None, false);
    each_line(path, |line| {
        let text = line.trim_ascii().strip_suffix(b",").unwrap_or(line.trim_ascii());
        if !std::mem::replace(&mut is_open, true) {
            check_opening(text).with_context(|| path.display().to_string())?;
        } else if let Some(event) = json::span(text, &["action_detail"]).filter(|_| text.starts_with(DETAIL.as_bytes()))
        {
            let own =
                json::span(text, &["session_id"]).and_then(|span| serde_json::from_slice::<String>(&text[span]).ok());
            if own != session {
                verification.begin(own.as_deref().unwrap_or_default());
                session = own;
            }
            verification.event(&[&text[event], b"\n"].concat());
        } else if text.starts_with(b"]") {
            let ending = json::parse(&[b"{", text.get(2..).unwrap_or_default()].concat(), 8).unwrap_or_default();
            if ending["verification"]["findings"].as_array().is_some_and(|findings| !findings.is_empty()) {
                let message = "the log had findings when it was exported; `verification` lists them".to_owned();
                verification.problems.push(Problem::new(ProblemKind::Damaged, message));
            }
        } else if session.is_none() {
            verification.receipt(&[text, b"\n"].concat())?;
        }
        Ok(())
    })?;
    ensure!(is_open, "{}: the file is empty", path.display());
    verification.finish();
    verification.problems.splice(..0, unsigned);
    Ok(verification)
}

fn check_opening(line: &[u8]) -> Result<()> {
    let version = json::span(line, &["version"]).filter(|_| line.starts_with(OPENING.as_bytes()));
    let version = version.and_then(|span| json::parse(&line[span], 0).ok()?.as_u64());
    crate::refuse_newer(&json!({ "version": version.context("not a dossier as `receipts export` wrote it")? }), VERSION)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A record's fields, without the event itself.
fn record(session: &str, client_version: Option<&str>, event: &LoggedEvent) -> Value {
    let id = |seq: u64| format!("{session}/{seq}");
    let seq = event.seq.unwrap_or_default();
    let outcome =
        event.outcome.text().or(event.verdict.text()).or(event.action.text()).or(event.finding_kind.as_deref());
    let trust_level = if event.mode.is(Mode::Observe) { "observed" } else { "enforced" };
    json!({
        "record_id": id(seq),
        "parent_record_id": (seq > 1).then(|| id(seq - 1)),
        "prev_hash": event.prev_hash,
        "timestamp": event.time,
        "session_id": session,
        "agent_id": event.client,
        "agent_version": client_version,
        "action_type": event.kind.text(),
        "outcome": outcome,
        "trust_level": event.mode.text().and(Some(trust_level)),
    })
}
