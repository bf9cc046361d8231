//! Runs a small program of the system's or the user's, which must not hold rugstop up for ever.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// What it printed, if its stdout is piped. Both that and `input` must fit in a pipe.
pub fn run(command: &mut Command, input: &[u8], patience: Duration) -> io::Result<String> {
    let (mut child, start) = (command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?, Instant::now());
    child.stdin.take().map(|mut pipe| pipe.write_all(input));
    while child.try_wait()?.is_none() && start.elapsed() < patience {
        thread::sleep(Duration::from_millis(5));
    }
    child.kill()?;
    match child.wait()? {
        status if status.success() => child.stdout.map_or(Ok(String::new()), io::read_to_string),
        status => Err(io::Error::other(status.to_string())),
    }
}
