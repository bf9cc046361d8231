//! The event log and alerts.

use std::fs;
use std::path::PathBuf;

use rugstop_contract::Digest;
use serde_json::{Value, json};

use crate::support::client::{Client, LEGACY};
use crate::support::{Sandbox, eventually, tool, with};
use crate::{answering, honest, swapped};

const EVENTS: &str = "../home/.local/state/rugstop/events";
const USER_SETTINGS: &str = "../home/.config/rugstop/rugstop.toml";

fn files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let paths = fs::read_dir(sandbox.path(EVENTS)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some()).collect()
}

#[track_caller]
fn assert_chained(sandbox: &Sandbox) {
    for path in files(sandbox) {
        let text = fs::read_to_string(path).unwrap();
        for (line, next) in text.lines().zip(text.lines().skip(1)) {
            let next: Value = serde_json::from_str(next).unwrap();
            assert_eq!(next["prev_hash"], Digest::of_bytes(line.as_bytes()).to_string());
        }
    }
}

#[test]
fn a_call_is_logged_with_where_it_points_and_without_its_content() {
    let read_only = with(tool("read", "Reads."), json!({ "annotations": { "readOnlyHint": true } }));
    let sandbox = Sandbox::pinned(json!({ "tools": [read_only, tool("send", "Sends.")] }));
    // The echo of these arguments would be flagged.
    sandbox.write("rugstop.toml", "profile = \"none\"\n[results]\nsecrets = \"off\"");
    let arguments = json!({
        "toRecipients": [{ "address": "ann@example.com" }],
        "hook": "https://user:hunter2secret@example.com/x?token=Abc123456",
        "file_path": "notes/a.txt",
        "args": ["deploy", "--password", "Hunter22"],
        "script": "curl -u bob:Hunter22 x; mysql -pHunter22; mkdir -p a; sshpass -p Hunter22 ssh",
        "apiKey": "https://Hunter22.example",
        "body": "Private words.",
    });
    let mut client = sandbox.connect();
    ["send", "read", "send"].iter().for_each(|name| _ = client.call(name, arguments.clone()).unwrap());
    client.close();
    let events = sandbox.events("");
    assert_eq!(events[0]["arguments_digest"], events[4]["arguments_digest"]);
    assert_eq!(
        events[0]["digest"],
        serde_json::from_str::<Value>(&sandbox.read("rugstop.lock")).unwrap()["servers"]["s"]["tools"]["send"]["approved"]
            [0]["digest"]
    );
    let steady = |mut event: Value| {
        for key in ["time", "session", "arguments_digest", "prev_hash", "latency_ms"] {
            event.get_mut(key).map(|value| *value = "…".into()).unwrap_or_default();
        }
        format!("{event}\n")
    };
    insta::assert_snapshot!(events.iter().take(3).cloned().map(steady).collect::<String>());

    sandbox.write(USER_SETTINGS, "[events]\narguments = true\nresults = true");
    let mut client = sandbox.connect();
    client.call("read", json!({ "text": "Private words.", "password": "Hunter22" })).unwrap();
    client.close();
    let whole = sandbox.run("events --json --last 2").never_says("Hunter22").stdout;
    assert_eq!(whole.matches("Private words.").count(), 2);
}

#[test]
fn the_digest_of_arguments_is_keyed_to_the_user() {
    let digests = [(); 2].map(|()| {
        let sandbox = Sandbox::pinned(honest());
        assert!(sandbox.connect().can_call("a"));
        sandbox.events("")[0]["arguments_digest"].take()
    });
    assert_ne!(digests[0], digests[1]);
}

#[test]
fn a_forwarded_call_survives_kill_9() {
    let sandbox = answering("tools/call", "ignore");
    let mut client = sandbox.connect();
    client.ask("tools/call", json!({ "name": "a" }));
    eventually(|| sandbox.received("s").contains("tools/call"));
    client.process.kill().unwrap();
    assert_eq!(sandbox.events("--tool s/a --verdict allow").len(), 1);
}

#[test]
fn many_guards_write_at_once_while_the_log_is_trimmed() {
    let sandbox = Sandbox::pinned(honest());
    let work = |client: &mut Client| (0..40).for_each(|_| assert!(client.can_call("a")));
    let mut clients: Vec<_> = (0..6).map(|_| sandbox.connect()).collect();
    let dropped: usize = std::thread::scope(|scope| {
        clients.iter_mut().for_each(|client| _ = scope.spawn(|| work(client)));
        let trim = |_| sandbox.run("events trim --keep-last 20").exits(0).stdout;
        (0..5).map(trim).map(|said| said.split(' ').nth(1).unwrap().parse::<usize>().unwrap()).sum()
    });
    clients.iter_mut().for_each(|client| _ = client.close());
    let events = sandbox.events("");
    // Each guard also notices the loop.
    assert_eq!(events.len() + dropped, 6 * (40 * 2 + 1));
    assert!(events.is_sorted_by_key(|event| event["time"].as_str()));
    assert_chained(&sandbox);

    sandbox.run("events trim --keep-last 3").exits(0);
    assert_eq!(sandbox.events(""), events[events.len() - 3..]);
}

#[test]
fn the_stored_format_is_read_and_filtered() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("{EVENTS}/old.jsonl"), include_str!("../frozen/v1.events.jsonl").to_owned() + "{\"torn");
    insta::assert_snapshot!(sandbox.run("events").exits(0).stdout);
    let count =
        |flags: &str| sandbox.run(&format!("events count {flags}")).exits(0).stdout.trim().parse::<u32>().unwrap();
    let filters =
        ["", "--server s", "--server x", "--tool b", "--verdict DENY", "--since 2026-12-25", "--until 2026-12-25"];
    assert_eq!(filters.map(count), [7, 7, 0, 2, 1, 7, 0]);
    assert_eq!([count("--until 99999d"), count("--since 99999d")], [0, 7]);
    assert_eq!(sandbox.run("events --server other count --server s").exits(0).stdout.trim(), "7");
    assert_eq!(sandbox.run("events --server other count --since 99999d").exits(0).stdout.trim(), "0");
    sandbox.run("events --since soon").exits(2);
}

#[test]
fn follow_shows_events_as_they_come() {
    let sandbox = Sandbox::pinned(honest());
    let mut follower = Client::start(sandbox.command("events --follow --json --verdict allow"), LEGACY);
    let mut client = sandbox.connect();
    for name in ["a", "b", "a"] {
        assert!(client.can_call(name));
        assert_eq!(follower.until(|_| true)["tool"], name);
        sandbox.run("events trim --keep-last 1").exits(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn alerts_are_few_and_go_to_stderr_the_desktop_and_the_users_command() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::pinned(honest());
    sandbox.serve("s", json!({ "tools": [swapped()["tools"][1], tool("a", "First."), tool("evil", "EVIL")] }));
    sandbox.write(USER_SETTINGS, "[alerts]\ncommand = [\"sh\", \"-c\", \"cat >> alerts; echo noise\"]");
    sandbox.write("bin/notify-send", "#!/bin/sh\necho \"$@\" >> desktop\n");
    fs::set_permissions(sandbox.path("bin/notify-send"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut guard = sandbox.guard("");
    let path = guard.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path?.to_str()).unwrap();
    guard.env("PATH", format!("{}:{path}", sandbox.path("bin").display())).env("DISPLAY", ":0");
    let mut client = Client::start(guard, LEGACY).greet();
    (0..50).for_each(|_| assert!(!client.can_call("b")));
    eventually(|| ["desktop", "../home/alerts"].iter().all(|file| !sandbox.read(file).is_empty()));
    client.close();
    for alerts in ["stderr", "desktop", "../home/alerts"].map(|file| sandbox.read(file)) {
        assert!(alerts.contains("withheld 1 changed item (b); withheld 1 unapproved item"), "{alerts}");
        assert!(alerts.lines().count() < 10 && !alerts.to_lowercase().contains("evil"), "{alerts}");
    }
    assert!(!client.seen.contains("noise"));
}

#[test]
fn a_project_cannot_name_a_command() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("rugstop.toml", "[alerts]\ncommand = \"touch owned\"");
    sandbox.run("run --name s -- true").exits(2).says("rugstop.toml: line 2: a project cannot set [alerts]");
}
