//! rugstop's own errors.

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

crate::over_every_transport!(
    a_running_guard_closes_while_its_lock_is_damaged_and_opens_again,
    a_call_that_cannot_be_logged_is_forwarded_only_when_failing_open
);
