//! The sandbox on Linux. It takes three processes:
//!
//! - The **supervisor** stays outside. It passes signals on, relays granted connections, and ends as the server does.
//! - Its child, **init**, builds the sandbox around itself and gives up its capabilities. It then runs the **broker**,
//!   which opens and changes files on the server's behalf, so that a file can be protected by its name.
//! - Init's child becomes the **server**, under a seccomp filter that sends those calls to the broker.

mod broker;
mod features;
mod filter;
mod git;
mod init;
mod landlock;
mod layout;
mod names;
mod paths;
mod processes;
mod protection;
mod repositories;
mod root;
mod scratch;
mod stage;
mod supervisor;
mod sys;
mod system_files;
mod tracked;
mod watch;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) use features::Features;

/// The supervisor's main function. `args` are those after [`COMMAND`](crate::COMMAND).
pub fn run(args: &[OsString]) -> ExitCode {
    ExitCode::from(supervisor::run(args).unwrap_or_else(SetupError::print))
}

/// Does two parts of the set-up at the same time, or one after the other if no thread can be had.
fn side_by_side<A, B: Send>(here: impl FnOnce() -> A, beside: impl Fn() -> B + Sync) -> (A, B) {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, &beside);
        (here(), thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(&beside))
    })
}

/// Why a sandbox could not be built.
#[derive(Debug, thiserror::Error)]
#[error("the server was not started, since its sandbox could not {step}: {cause}")]
struct SetupError {
    step: String,
    cause: io::Error,
}

impl SetupError {
    /// Gives the code to exit with.
    fn print(self) -> u8 {
        drop(writeln!(io::stderr(), "rugstop: {self}"));
        crate::FAILED
    }
}

/// Names the step of the set-up that a failure belongs to.
trait Step<T> {
    fn step(self, step: impl Display) -> Result<T, SetupError>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, SetupError> {
        self.map_err(|cause| SetupError { step: step.to_string(), cause: cause.into() })
    }
}
