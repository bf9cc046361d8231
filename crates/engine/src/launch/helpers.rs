//! Asks a helper program, such as git, npm or uv, which is found as a server's command is.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rugstop_contract::Invocation;

const QUESTION: Duration = Duration::from_secs(60);

/// Its output, or else why it failed.
pub fn run_tool(invocation: &Invocation, timeout: Duration) -> Result<String, String> {
    let name = &invocation.program;
    let mut command = rugstop_wire::command(invocation).map_err(|error| format!("cannot start `{name}`: {error}"))?;
    rugstop_store::program::run(command.stdout(Stdio::piped()), &[], timeout)
        .map_err(|error| format!("`{name}` failed: {error}"))
}

/// Its output, if it succeeds in time.
pub(crate) fn output_of(invocation: &Invocation) -> Option<String> {
    run_tool(invocation, QUESTION).ok()
}

pub fn git(folder: &Path, args: &[&str]) -> Result<String, String> {
    // A repository's own settings could name a program to run.
    let args = ["-c", "core.fsmonitor=false"].iter().chain(args).map(ToString::to_string).collect();
    let git = Invocation { program: "git".to_owned(), args, cwd: Some(folder.to_owned()), ..Invocation::default() };
    run_tool(&git, QUESTION)
}
