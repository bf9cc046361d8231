//! Runs a helper program, such as git, npm or uv, which is found as a server's command is.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rugstop_contract::Invocation;

pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

/// Why a helper program gave no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HelperError {
    #[error("cannot start `{0}`: {1}")]
    CannotStart(String, io::Error),
    #[error("`{0}` failed: {1}")]
    Failed(String, io::Error),
}

/// Runs the program and returns its output.
pub(crate) fn run_tool(invocation: &Invocation, timeout: Duration) -> Result<String, HelperError> {
    let name = || invocation.program.clone();
    let mut command = rugstop_wire::command(invocation).map_err(|error| HelperError::CannotStart(name(), error))?;
    rugstop_store::program::run(command.stdout(Stdio::piped()), &[], timeout)
        .map_err(|error| HelperError::Failed(name(), error))
}

pub(crate) fn git(folder: &Path, args: &[&str]) -> Result<String, HelperError> {
    // A repository's own settings could name a program to run.
    let args = ["-c", "core.fsmonitor=false"].iter().chain(args).map(ToString::to_string).collect();
    let git = Invocation { program: "git".to_owned(), args, cwd: Some(folder.to_owned()), ..Invocation::default() };
    run_tool(&git, TIMEOUT)
}
