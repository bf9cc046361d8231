//! rugstop's own errors.

use serde_json::json;

use crate::support::client::{Client, LEGACY};
use crate::support::{Sandbox, eventually};
use crate::{NOTICE, forwarded_calls, honest, swapped};

#[test]
fn a_damaged_lock_stops_a_guard_that_fails_closed_and_is_logged_either_way() {
    let cases = [
        ("", "", false),
        ("", "fail = \"open\"", true),
        ("--mode observe", "", true),
        ("--mode observe", "fail = \"closed\"", false),
        ("--mode observe --fail-closed", "fail = \"open\"", false),
    ];
    for (flags, settings, is_open) in cases {
        let sandbox = Sandbox::pinned(honest());
        sandbox.write("rugstop.lock", "{");
        sandbox.write("rugstop.toml", settings);
        if is_open {
            let mut client = Client::start(sandbox.guard(flags), LEGACY).greet();
            assert_eq!(client.tools(), ["a", "b"]);
            assert!(client.can_call("a"));
            assert_eq!(sandbox.events("--verdict allow")[0]["reason"], "fault");
        } else {
            sandbox.run(&format!("run --name s {flags} -- touch started")).exits(2).says("rugstop.lock: line 1");
            assert!(!sandbox.path("started").exists());
        }
        assert_eq!(sandbox.events(if is_open { "--verdict fail-open" } else { "--verdict fail-closed" }).len(), 1);
        assert_eq!(sandbox.read("rugstop.lock"), "{");
    }
}

#[test]
fn broken_settings_never_fall_back_to_defaults() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("rugstop.toml", "fail = \"open\"\nmood = 1");
    sandbox.run("run --name s --mode observe -- true").exits(2).says("rugstop.toml: line 2");
}

#[test]
fn a_running_guard_closes_while_its_lock_is_damaged_and_opens_again() {
    let sandbox = Sandbox::pinned(honest());
    let lock = sandbox.read("rugstop.lock");
    sandbox.serve("s", swapped());
    let mut client = sandbox.connect();
    assert!(client.can_call("a"));
    sandbox.write("rugstop.lock", "<<<<<<< HEAD\n");
    eventually(|| !client.can_call("a"));
    assert_eq!(client.tools(), [NOTICE]);
    sandbox.write("rugstop.lock", lock);
    eventually(|| client.can_call("a"));
    assert_eq!(client.tools(), ["a", NOTICE]);
}

#[test]
fn a_call_that_cannot_be_logged_is_forwarded_only_when_failing_open() {
    for (flags, settings, is_open) in
        [("", "", false), ("", "fail = \"open\"", true), ("--mode observe --fail-closed", "", false)]
    {
        let sandbox = Sandbox::pinned(honest());
        sandbox.write("rugstop.toml", settings);
        sandbox.write("../home/.local/state/rugstop/events", "a file where the folder belongs");
        let mut client = Client::start(sandbox.guard(flags), LEGACY).greet();
        assert_eq!(client.can_call("a"), is_open);
        assert_eq!(forwarded_calls(&sandbox), usize::from(is_open));
        client.close();
        assert!(sandbox.read("stderr").contains(if is_open { "fails open" } else { "fails closed" }));
    }
}

#[test]
fn a_kill_switch_that_cannot_be_read_is_on_and_is_named() {
    for content in ["{", "null", r#"{"version": 99}"#] {
        let (sandbox, switch) = (Sandbox::pinned(honest()), "../home/.local/state/rugstop/switch/disabled.json");
        sandbox.write(switch, content);
        let mut client = sandbox.connect();
        assert!(!client.can_call("a"));
        client.close();
        assert!(sandbox.read("stderr").contains("disabled.json"));
        sandbox.run("disable s").exits(2);
        assert_eq!(sandbox.read(switch), content);
    }
}

#[test]
fn disabling_everything_sets_a_damaged_kill_switch_aside() {
    let (sandbox, switch) = (Sandbox::pinned(honest()), "../home/.local/state/rugstop/switch/disabled.json");
    sandbox.write(switch, "");
    let mut client = sandbox.connect();
    assert!(client.call("a", json!({})).unwrap_err().contains("its own files"));
    sandbox.run("disable --all").exits(0).says("disabled.json.damaged");
    assert!(client.call("a", json!({})).unwrap_err().contains("the user has switched it off"));
    sandbox.write(switch, r#"{"version": 99}"#);
    sandbox.run("disable --all").exits(2).says("newer");
}

#[test]
fn doctor_names_what_is_switched_off_and_each_damaged_file() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.run("wrap --yes").exits(0);
    sandbox.run("disable --all").exits(0);
    sandbox.run("doctor").exits(0).says("switched off for everything");
    let files = "switch/disabled.json budgets/spent.json tickets/1.json clients/1/flag.json vault/vault.jwe \
        keys/arguments.key keys/receipts";
    for file in files.split(' ') {
        sandbox.write(&format!("../home/.local/state/rugstop/{file}"), "{");
        sandbox.run("doctor").exits(2).says(file.rsplit('/').next().unwrap());
    }
}

#[test]
fn no_output_takes_the_place_of_the_lock_or_the_settings() {
    let sandbox = Sandbox::pinned(honest());
    let lock = sandbox.read("rugstop.lock");
    sandbox.write("other", &lock);
    for command in ["report", "capture", "canary export --name s"] {
        for flags in ["--output rugstop.lock", "--output rugstop.toml", "--lock other --output ./other"] {
            sandbox.run(&format!("{command} {flags}")).exits(2).says("give --output another file");
        }
    }
    assert_eq!(["rugstop.lock", "other", "rugstop.toml"].map(|file| sandbox.read(file)), [&lock, &lock, ""]);
}

#[cfg(unix)]
#[test]
fn no_output_follows_a_link_to_another_projects_lock() {
    let sandbox = Sandbox::pinned(honest());
    sandbox.write("../other/rugstop.lock", "theirs");
    std::os::unix::fs::symlink("../other/rugstop.lock", sandbox.path("report.json")).unwrap();
    sandbox.run("report --output report.json").exits(2).says("give --output another file");
    assert_eq!(sandbox.read("../other/rugstop.lock"), "theirs");
}

#[test]
fn a_damaged_end_of_the_receipts_is_kept_and_reported() {
    let (sandbox, path) = (Sandbox::pinned(honest()), "../home/.local/state/rugstop/receipts/receipts.jsonl");
    let damage = "x".repeat(10_000);
    sandbox.write(path, &damage);
    let mut client = sandbox.connect();
    assert!(client.can_call("a"));
    client.close();
    assert!(sandbox.read(path).starts_with(&format!("{damage}\n{{")));
    sandbox.run("receipts verify").exits(1).says("receipt 1: it is damaged");
}

crate::over_every_transport!(
    a_running_guard_closes_while_its_lock_is_damaged_and_opens_again,
    a_call_that_cannot_be_logged_is_forwarded_only_when_failing_open
);
