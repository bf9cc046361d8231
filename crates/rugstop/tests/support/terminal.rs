//! Runs a command on a pseudo-terminal, as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

pub(crate) struct Terminal {
    child: Child,
    screen: File,
    shown: Vec<u8>,
    answered: usize,
}

impl Terminal {
    pub(crate) fn start(mut command: Command) -> Self {
        let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
        let name = pty::ptsname(&screen, Vec::new()).unwrap();
        let end = || rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        let child = command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { child, screen: screen.into(), shown: Vec::new(), answered: 0 }
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) -> &mut Self {
        while !String::from_utf8_lossy(&self.shown[self.answered..]).contains(text) {
            assert!(self.read(), "no {text:?} in\n{}", String::from_utf8_lossy(&self.shown));
        }
        self
    }

    #[track_caller]
    pub(crate) fn answer(&mut self, question: &str, answer: &str) -> &mut Self {
        self.wait_for(question);
        self.answered = self.shown.len();
        self.screen.write_all(format!("{answer}\n").as_bytes()).unwrap();
        self
    }

    /// The exit code, and all that was shown.
    pub(crate) fn finish(&mut self) -> (Option<i32>, String) {
        while self.read() {}
        (self.child.wait().unwrap().code(), String::from_utf8_lossy(&self.shown).replace("\r\n", "\n"))
    }

    fn read(&mut self) -> bool {
        let mut chunk = [0; 4096];
        let count = self.screen.read(&mut chunk).unwrap_or(0);
        self.shown.extend(&chunk[..count]);
        count > 0
    }
}
