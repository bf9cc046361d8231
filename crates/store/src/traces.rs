//! Recorded calls, one on each line: in the state folder, or in a corpus that a person has reviewed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rugstop_contract::{Limits, Shape, json};
use rugstop_inspect::secrets;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::hashed_name;
use crate::{Project, files};

const VERSION: u64 = 1;
const MAX_ENTRY: usize = 64_000;
/// A file past this takes the place of the one before it, so a server's traces stay within twice as much.
const MAX_FILE: u64 = 16 << 20;

/// One recorded call, without secrets, that a canary can replay.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trace {
    version: u64,
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    pub tool: String,
    pub arguments: Value,
    /// Why the arguments are not those that were sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub altered: Option<Altered>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
}

/// Why the recorded arguments differ from those that were sent.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Altered {
    Secret,
    TooLarge,
}

/// The types and keys of a result, without any key that looks like a secret.
pub fn shape_of(result: &Value) -> Shape {
    Shape::of_result(result, &|key| secrets::redact(key) != key)
}

impl Trace {
    pub fn of_call(server: &str, tool: &str, sent: &Value) -> Self {
        let (arguments, altered) = match secrets::redact_strings(sent) {
            kept if json::compact(&kept).len() > MAX_ENTRY / 2 => (Value::Null, Some(Altered::TooLarge)),
            kept if kept != *sent => (kept, Some(Altered::Secret)),
            kept => (kept, None),
        };
        let tool = rugstop_contract::text::shorten(tool, 500).into_owned();
        Self { version: VERSION, server: server.to_owned(), tool, arguments, altered, ..Self::default() }
    }

    /// Adds the result of the call.
    pub fn end(&mut self, result: &Value, failed: bool, latency: Duration) {
        // Before scrubbing, which changes types.
        self.shape = (!failed).then(|| shape_of(result));
        self.result = (json::compact(result).len() < MAX_ENTRY).then(|| secrets::redact_json(result));
        (self.failed, self.latency_ms) = (failed, latency.as_millis().try_into().ok());
        self.time = Some(format!("{:.0}", jiff::Timestamp::now()));
    }

    /// Only what a replay needs, and so none of the result's values.
    pub fn to_corpus_line(&self) -> String {
        json::line(&Self { result: None, latency_ms: None, time: None, ..self.clone() })
    }

    fn into_line(mut self) -> Vec<u8> {
        if json::compact(&self).len() >= MAX_ENTRY {
            self.result = None;
        }
        if json::compact(&self).len() >= MAX_ENTRY {
            self.shape = None;
        }
        json::compact(&self)
    }

    fn parse(line: &str) -> Result<Self> {
        let value =
            json::parse(line.trim_end_matches(',').as_bytes(), Limits::MAX_NESTING).map_err(|error| error.problem)?;
        crate::refuse_newer(&value, VERSION)?;
        ensure!(value["tool"].is_string(), "expected an object with `tool` and `arguments`");
        let mut trace: Self = serde_json::from_value(value)?;
        trace.shape = trace.shape.or_else(|| trace.result.as_ref().map(shape_of));
        Ok(Self { version: VERSION, result: None, ..trace })
    }
}

/// Reads a file of traces, and skips empty lines and comments.
pub fn read_corpus(path: &Path) -> Result<Vec<Trace>> {
    let text = files::read_text(path)?;
    ensure!(
        !text.trim_start().starts_with('['),
        "{}: expected one JSON object on each line, and no array",
        path.display()
    );
    let is_entry = |(line, _): &(&str, u32)| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//");
    let parse = |(line, number)| Trace::parse(line).with_context(|| format!("{}: line {number}", path.display()));
    text.lines().map(str::trim).zip(1..).filter(is_entry).map(parse).collect()
}

impl Project {
    /// The older file, and the current one.
    fn trace_paths(&self, server: &str) -> [PathBuf; 2] {
        let name = hashed_name(&[self.lock_path.as_os_str().as_encoded_bytes(), b"\0", server.as_bytes()].concat());
        ["old.jsonl", "jsonl"].map(|ending| self.folders.state.join("traces").join(format!("{name}.{ending}")))
    }

    pub fn add_trace(&self, trace: Trace) -> Result<()> {
        let [older, path] = self.trace_paths(&trace.server);
        let _lock = files::lock_folder_of(&path)?;
        let append = || {
            if files::size(&path) > MAX_FILE {
                std::fs::rename(&path, older)?;
            }
            // The line break comes first, so that what a crash left of a line stands alone.
            files::private().append(true).create(true).open(&path)?.write_all(&[b"\n", &trace.into_line()[..]].concat())
        };
        append().with_context(|| format!("cannot write {}", path.display()))
    }

    /// The oldest first.
    pub fn traces(&self, server: &str) -> Result<Vec<Trace>> {
        let mut traces = Vec::new();
        for path in self.trace_paths(server) {
            let bytes = files::read_if_present(&path)?.unwrap_or_default();
            for line in String::from_utf8_lossy(&bytes).lines() {
                match Trace::parse(line) {
                    Err(torn) if torn.is::<json::Problem>() => {}
                    trace => traces.push(trace.with_context(|| path.display().to_string())?),
                }
            }
        }
        Ok(traces)
    }

    pub fn clear_traces(&self, server: &str) -> Result<()> {
        let paths = self.trace_paths(server);
        ensure!(paths.iter().any(|path| path.exists()), "no call is recorded under the name {server}");
        paths.iter().try_for_each(|path| files::remove_if_present(path))
    }
}
