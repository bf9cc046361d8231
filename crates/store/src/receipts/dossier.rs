//! The whole log with its receipts as one signed JSON file, with a receipt or a record on each line.
//!
//! A record's fields follow the names in draft-sharif-agent-audit-trail. `action_detail` is the event, byte for byte.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Digest, Limits, json};
use serde_json::{Value, json};

use super::{Audit, Fault, Line, Problem, each_line, ledger, walk};
use crate::Folders;
use crate::files::{self, Access};
use crate::signing::{self, Purpose, Signers};

const VERSION: u64 = 1;
const OPENING: &str = r#"{"format":"rugstop-dossier","version":"#;
const DETAIL: &str = r#"{"action_detail":"#;

/// `see` is shown each event.
pub fn write(folders: &Folders, path: &Path, mut see: impl FnMut(&Value)) -> Result<Audit> {
    let audit = files::write_with(path, Access::Private, |file| {
        let (mut out, key) = (BufWriter::new(file), json!(ledger::key(folders)?.public_line()));
        write!(
            out,
            r#"{OPENING}{VERSION},"exported":"{:.0}","public_key":{key},"receipts":["#,
            jiff::Timestamp::now()
        )?;
        let (mut separator, mut is_at_records, mut agent) = ("\n", false, (String::new(), Value::Null));
        let audit = walk(folders, None, None, |kind, line| {
            let Some(text) = line.strip_suffix(b"\n").map(<[u8]>::trim_ascii) else { return Ok(()) };
            // What is no JSON cannot stand in this file. The findings name it.
            let Ok(value) = json::parse(text, Limits::MAX_NESTING + 1) else { return Ok(()) };
            let Line::Event { session } = kind else {
                return Ok(out.write_all(&[std::mem::replace(&mut separator, ",\n").as_bytes(), text].concat())?);
            };
            if !std::mem::replace(&mut is_at_records, true) {
                separator = "\n],\"records\":[\n";
            }
            see(&value);
            if agent.0 != session || !value["client_version"].is_null() {
                agent = (session.to_owned(), value["client_version"].clone());
            }
            let (separator, rest) =
                (std::mem::replace(&mut separator, ",\n"), json::compact(&record(session, &agent.1, &value)));
            Ok(out.write_all(&[separator.as_bytes(), DETAIL.as_bytes(), text, b",", &rest[1..]].concat())?)
        })?;
        let no_records = if is_at_records { "" } else { r#""records":[],"# };
        writeln!(out, "\n],{no_records}\"verification\":{}}}", json!(audit))?;
        out.flush()?;
        Ok(audit)
    })?;
    sign(folders, path)?;
    Ok(audit)
}

/// Puts a signature beside a file of the dossier.
pub fn sign(folders: &Folders, path: &Path) -> Result<()> {
    let signature = ledger::key(folders)?.sign(Purpose::Dossier, open(path)?)?;
    files::write(&signing::signature_path(path), signature.as_bytes(), Access::Private)
}

pub fn check_signature(path: &Path, signers: &Signers) -> Result<Option<Problem>> {
    let error = signers.check_file(Purpose::Dossier, path, open(path)?).err();
    Ok(error.map(|error| Problem::new(Fault::Damaged, None, None, format!("{}: {error:#}", path.display()))))
}

/// Checks the file's signature, and then its records against its receipts as if they were the log.
pub fn verify(path: &Path, signers: Signers, head: Option<Digest>) -> Result<Audit> {
    let unsigned = check_signature(path, &signers)?;
    let (mut audit, mut session, mut is_open) = (Audit::new(Some(signers), head), None, false);
    each_line(path, |line| {
        let text = line.trim_ascii().strip_suffix(b",").unwrap_or(line.trim_ascii());
        if !std::mem::replace(&mut is_open, true) {
            check_opening(text).with_context(|| path.display().to_string())?;
        } else if let Some(event) = json::span(text, &["action_detail"]).filter(|_| text.starts_with(DETAIL.as_bytes()))
        {
            let own =
                json::span(text, &["session_id"]).and_then(|span| serde_json::from_slice::<String>(&text[span]).ok());
            if own != session {
                audit.begin(own.as_deref().unwrap_or_default());
                session = own;
            }
            audit.event(&[&text[event], b"\n"].concat());
        } else if text.starts_with(b"]") {
            let said = json::parse(&[b"{", text.get(2..).unwrap_or_default()].concat(), 8).unwrap_or_default();
            if audit_was_unsound(&said) {
                let message = "the log had findings when it was exported; `verification` lists them".to_owned();
                audit.problems.push(Problem::new(Fault::Damaged, None, None, message));
            }
        } else if session.is_none() {
            audit.receipt(&[text, b"\n"].concat())?;
        }
        Ok(())
    })?;
    ensure!(is_open, "{}: the file is empty", path.display());
    audit.finish();
    audit.problems.splice(..0, unsigned);
    Ok(audit)
}

fn check_opening(line: &[u8]) -> Result<()> {
    let version = json::span(line, &["version"]).filter(|_| line.starts_with(OPENING.as_bytes()));
    let version = version.and_then(|span| json::parse(&line[span], 0).ok()?.as_u64());
    crate::refuse_newer(&json!({ "version": version.context("not a dossier as `receipts export` wrote it")? }), VERSION)
}

fn audit_was_unsound(ending: &Value) -> bool {
    ending["verification"]["findings"].as_array().is_some_and(|findings| !findings.is_empty())
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}

/// All of a record but the event itself.
fn record(session: &str, client_version: &Value, event: &Value) -> Value {
    let id = |seq: u64| format!("{session}/{seq}");
    let seq = event["seq"].as_u64().unwrap_or_default();
    json!({
        "record_id": id(seq),
        "parent_record_id": (seq > 1).then(|| id(seq - 1)),
        "prev_hash": event["prev_hash"],
        "timestamp": event["time"],
        "session_id": session,
        "agent_id": event["client"],
        "agent_version": client_version,
        "action_type": event["event"],
        "outcome": (["outcome", "verdict", "action", "kind"].into_iter().find_map(|key| event.get(key))),
        "trust_level": event["mode"].as_str().map(|mode| if mode == "observe" { "observed" } else { "enforced" }),
    })
}
