//! Runs another program, such as git, npm or uv, to its end.

use std::io::Read;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use rugstop_contract::Invocation;
use rugstop_inspect::secrets;

use crate::process::{self, Server};

const QUESTION: Duration = Duration::from_secs(15);
const MAX_BYTES: u64 = 512 << 20;
const LAST_LINES: usize = 6;

/// Its output, if it succeeds in time.
pub fn output_of(invocation: &Invocation) -> Option<String> {
    run_tool(invocation, QUESTION).ok()
}

/// Its output, or else why it failed, with the end of its stderr.
pub fn run_tool(invocation: &Invocation, patience: Duration) -> Result<String, String> {
    let name = &invocation.program;
    let (mut program, pipes) =
        Server::start(invocation, Stdio::piped()).map_err(|error| format!("cannot start `{name}`: {error}"))?;
    drop(pipes.input);
    let (output, errors) = (read_aside(Some(pipes.output)), read_aside(pipes.errors));
    let late = || format!("`{name}` did not finish in {patience:?}");
    let output = output.recv_timeout(patience).map_err(|_| late())?;
    if program.wait(QUESTION).ok_or_else(late)?.success() {
        return Ok(output);
    }
    program.end();
    let errors = errors.recv_timeout(QUESTION).unwrap_or_default();
    let lines = Vec::from_iter(errors.lines().filter(|line| !line.trim().is_empty()));
    Err(format!("`{name}` failed:\n{}", secrets::redact(&lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))))
}

fn read_aside(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    let (sender, text) = mpsc::channel();
    let read = move || {
        let mut bytes = Vec::new();
        pipe.map(|pipe| pipe.take(MAX_BYTES).read_to_end(&mut bytes));
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    };
    drop(std::thread::Builder::new().spawn(read));
    text
}

pub fn is_installed(invocation: &Invocation) -> bool {
    process::command(invocation).is_ok()
}
