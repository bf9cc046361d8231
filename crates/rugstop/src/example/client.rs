//! The demo's agent: it talks to the example server through a real guard.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use rugstop_contract::{Limits, Revision, json};
use rugstop_store::Project;
use rugstop_store::files::{self, Access};
use serde_json::{Value, json};

pub(crate) struct Client {
    guard: Child,
    replies: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Client {
    pub(crate) fn through_guard(project: &Project, server: &[String]) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "--name", "notes", "--lock"]).arg(&project.lock_path).arg("--").args(server);
        // The user's own log and alerts stay out of it.
        files::write(&project.settings_paths()[0], b"[alerts]\ndesktop = false\n", Access::Private)?;
        let config = project.folders.config.parent().unwrap_or(project.root());
        command
            .env("HOME", &project.folders.home)
            .env("RUGSTOP_HOME", &project.folders.state)
            .env("XDG_CONFIG_HOME", config)
            .env("APPDATA", config);
        let mut guard = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let replies = BufReader::new(guard.stdout.take().context("the guard has no output")?).lines();
        let mut client = Self { guard, replies, last_id: 0 };
        client.request("initialize", json!({ "protocolVersion": Revision::Nov2025.as_str(), "capabilities": {} }))?;
        Ok(client)
    }

    pub(crate) fn tools(&mut self) -> Result<String> {
        let result = self.request("tools/list", json!({}))?;
        let names = result["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str());
        Ok(names.collect::<Vec<_>>().join(", "))
    }

    pub(crate) fn search(&mut self) -> Result<String> {
        let result = self.request("tools/call", json!({ "name": "search_notes", "arguments": { "query": "rent" } }))?;
        Ok(result["content"][0]["text"].as_str().unwrap_or_default().to_owned())
    }

    pub(crate) fn close(mut self) -> Result<()> {
        Ok(self.guard.wait().map(drop)?)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        writeln!(self.guard.stdin.as_mut().context("the guard has no input")?, "{request}")?;
        loop {
            let line = self.replies.next().context("the guard ended early")??;
            let mut reply = json::parse(line.as_bytes(), Limits::default().nesting)?;
            if reply["id"] == self.last_id {
                return Ok(reply["result"].take());
            }
        }
    }
}
