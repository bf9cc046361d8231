//! Finds and ends the processes that descend from a server.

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
        while tree.is_alive() && start.elapsed() < super::TIMEOUT {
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
        if let Some(group) = Pid::from_raw(self.leader) {
            _ = kill_process_group(group, signal);
        }
        let strays = processes().into_iter().filter(|one| one.group != self.leader && self.members.contains(&one.pid));
        for pid in strays.filter_map(|stray| Pid::from_raw(stray.pid)) {
            _ = kill_process(pid, signal);
        }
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
