//! Each server gets a second, idle rugstop process that holds a pipe from the first. However the pipe closes, that
//! process asks the tree to end and then kills what is left.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use super::{COMMAND, MARK, tree};

/// The helper process that ends one server's tree.
pub(crate) struct Reaper(Child);

impl Reaper {
    pub(crate) fn start(leader: &Child, tag: &str) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([COMMAND, &leader.id().to_string(), tag]);
        // Ctrl-C goes to rugstop's group, and the reaper has to outlive that.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub(crate) fn note_tree(&mut self, leader: u32) {
        let members: String = tree::descendants(leader as i32).iter().map(|pid| format!("{pid}\n")).collect();
        if let Some(pipe) = &mut self.0.stdin {
            drop(pipe.write_all(members.as_bytes()));
        }
    }

    pub(crate) fn release(&mut self) {
        self.0.stdin = None;
    }

    pub(crate) fn wait(&mut self) {
        drop(self.0.wait());
    }
}

/// Makes the command's descendants recognisable: by their process group, and by a variable with the returned name.
pub(crate) fn mark(command: &mut Command) -> String {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let tag = format!("{MARK}{}_{}_{time}", std::process::id(), STARTED.fetch_add(1, Ordering::Relaxed));
    command.env(&tag, "1");
    command.process_group(0);
    tag
}

/// The reaper's main function. `args` are those after [`COMMAND`].
pub fn run(args: &[String]) -> Option<()> {
    let [leader, tag] = args else { return None };
    let noted = io::stdin().lines().map_while(Result::ok).filter_map(|pid| pid.parse().ok()).collect();
    tree::end(leader.parse().ok().filter(|pid| *pid > 1)?, tag, noted);
    Some(())
}
