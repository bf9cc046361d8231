//! Asks another program, such as git or uv, one question.

use std::io::Read;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use rugstop_contract::Invocation;

use crate::process::{self, Server};

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_BYTES: u64 = 1 << 16;

/// Its output, if it succeeds in time.
pub fn output_of(invocation: &Invocation) -> Option<String> {
    let (mut program, pipes) = Server::start(invocation, Stdio::null()).ok()?;
    drop(pipes.input);
    let (sender, output) = mpsc::channel();
    let read = move || sender.send(std::io::read_to_string(pipes.output.take(MAX_BYTES)));
    std::thread::Builder::new().spawn(read).ok()?;
    let output = output.recv_timeout(PATIENCE).ok()?.ok()?;
    program.wait(PATIENCE)?.success().then_some(output)
}

pub fn is_installed(invocation: &Invocation) -> bool {
    process::command(invocation).is_ok()
}
