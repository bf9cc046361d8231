//! Ends a server's process tree, even when rugstop is killed and can do nothing more itself.
//!
//! Each server gets a second, idle rugstop process that holds a pipe from the first. However the
//! pipe closes, that process asks the tree to end and then kills what is left.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

/// The first argument with which the binary must call [`run`].
pub const COMMAND: &str = "__reap";

/// How long a tree gets between being asked to end and being killed.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Reaper(Child);

impl Reaper {
    pub(crate) fn start(leader: u32, tag: &str) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([COMMAND, &leader.to_string(), tag]);
        // Ctrl-C goes to rugstop's group, and the reaper has to outlive that.
        own_group(&mut command);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub(crate) fn note_tree(&mut self, leader: u32) {
        let members: String = tree::descendants(leader as i32).iter().map(|pid| format!("{pid}\n")).collect();
        self.0.stdin.as_mut().map(|pipe| pipe.write_all(members.as_bytes()));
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
    let tag = format!("RUGSTOP_TREE_{}_{}_{time}", std::process::id(), STARTED.fetch_add(1, Ordering::Relaxed));
    command.env(&tag, "1");
    own_group(command);
    tag
}

/// The reaper's whole life. `args` are those after [`COMMAND`].
pub fn run(args: &[String]) -> Option<()> {
    let [leader, tag] = args else { return None };
    let noted = io::stdin().lines().map_while(Result::ok).filter_map(|pid| pid.parse().ok()).collect();
    tree::end(leader.parse().ok().filter(|pid| *pid > 1)?, tag, noted);
    Some(())
}

fn own_group(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(command, 0x200); // CREATE_NEW_PROCESS_GROUP
}

#[cfg(unix)]
mod tree {
    use std::collections::BTreeSet;
    use std::fs;
    use std::time::{Duration, Instant};

    use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

    pub(super) fn descendants(leader: i32) -> BTreeSet<i32> {
        with_descendants([leader].into(), &processes())
    }

    fn with_descendants(mut members: BTreeSet<i32>, all: &[Process]) -> BTreeSet<i32> {
        while let Some(child) = all.iter().find(|one| members.contains(&one.parent) && !members.contains(&one.pid)) {
            members.insert(child.pid);
        }
        members
    }

    pub(super) fn end(leader: i32, tag: &str, members: BTreeSet<i32>) {
        let mut tree = Tree { leader, variable: format!("{tag}="), members };
        for signal in [Signal::TERM, Signal::KILL] {
            let start = Instant::now();
            let mut is_due = true;
            while tree.is_alive() && start.elapsed() < super::PATIENCE {
                if is_due {
                    tree.signal(signal);
                }
                // Killing is repeated, for whatever was forked meanwhile.
                is_due = signal == Signal::KILL;
                std::thread::sleep((start.elapsed() / 4).max(Duration::from_millis(2)));
            }
        }
    }

    struct Tree {
        leader: i32,
        variable: String,
        members: BTreeSet<i32>,
    }

    struct Process {
        pid: i32,
        parent: i32,
        group: i32,
    }

    impl Tree {
        fn signal(&self, signal: Signal) {
            Pid::from_raw(self.leader).map(|group| kill_process_group(group, signal));
            let strays =
                processes().into_iter().filter(|one| one.group != self.leader && self.members.contains(&one.pid));
            strays.filter_map(|stray| Pid::from_raw(stray.pid)).for_each(|pid| _ = kill_process(pid, signal));
        }

        /// Also refreshes `members`. Only Linux shows the processes that have left the group.
        fn is_alive(&mut self) -> bool {
            let all = processes();
            if all.is_empty() {
                return Pid::from_raw(self.leader).is_some_and(|group| test_kill_process_group(group).is_ok());
            }
            let is_marked =
                |one: &&Process| one.group == self.leader || self.members.contains(&one.pid) || self.is_tagged(one.pid);
            self.members = with_descendants(all.iter().filter(is_marked).map(|one| one.pid).collect(), &all);
            !self.members.is_empty()
        }

        fn is_tagged(&self, pid: i32) -> bool {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment.split(|byte| *byte == 0).any(|entry| entry.starts_with(self.variable.as_bytes()))
        }
    }

    /// Every process that still runs.
    fn processes() -> Vec<Process> {
        let read = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            let mut fields = stat.rsplit_once(") ")?.1.split(' ');
            fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
            Some(Process { pid, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
    }
}

#[cfg(windows)]
mod tree {
    use std::collections::BTreeSet;

    pub(super) fn descendants(_leader: i32) -> BTreeSet<i32> {
        BTreeSet::new()
    }

    pub(super) fn end(leader: i32, _tag: &str, _members: BTreeSet<i32>) {
        drop(std::process::Command::new("taskkill").args(["/T", "/F", "/PID", &leader.to_string()]).output());
    }
}
