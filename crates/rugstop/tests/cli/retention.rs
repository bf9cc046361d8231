//! Guards keep the event log within its bounds, and what is left can be verified.

use rugstop_contract::Digest;
use serde_json::json;

use crate::durability::{DAY, STATE, backdate, files_under};
use crate::support::{Sandbox, eventually, tool};

const SETTINGS: &str = "../home/.config/rugstop/rugstop.toml";
const LEDGER: &str = "../home/.local/state/rugstop/receipts/receipts.jsonl";

fn bounded(settings: &str) -> Sandbox {
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    sandbox.write(SETTINGS, format!("[events]\n{settings}\n"));
    sandbox
}

/// Writes a session of a past year, with events of about 1 kB. Returns its file.
fn log(sandbox: &Sandbox, year: u32, events: u64) -> String {
    let (session, mut previous) = (format!("{year}0101T000000Z-00000001"), None);
    let line = |seq: u64| {
        let event = json!({
            "version": 1, "seq": seq, "time": format!("{year}-01-01T00:00:00.000000Z"), "session": session,
            "server": "s", "mode": "enforce", "event": "schema", "detail": "x".repeat(800), "prev_hash": previous,
        });
        previous = Some(Digest::of_bytes(event.to_string().as_bytes()).to_string());
        format!("{event}\n")
    };
    let file = format!("{STATE}/events/{session}.jsonl");
    sandbox.write(&file, String::from_iter((1..=events).map(line)));
    file
}

/// Makes one call, and keeps the guard running until it has done its trim.
fn guard_until(sandbox: &Sandbox, is_done: impl Fn() -> bool) {
    let mut client = sandbox.connect();
    assert!(client.can_call("a"));
    eventually(is_done);
    client.close();
}

fn exists(sandbox: &Sandbox, file: &str) -> bool {
    sandbox.path(file).exists()
}

#[test]
fn old_events_are_dropped_unless_they_prove_tampering() {
    let sandbox = bounded("");
    let (old, edited) = (log(&sandbox, 2001, 3), log(&sandbox, 2002, 3));
    sandbox.run("receipts sign").exits(0);
    sandbox.run("doctor").says("more than `events.keep-mib` and `events.keep-days` allow");
    let whole = sandbox.read(&edited);
    sandbox.write(&edited, whole.replacen("enforce", "observe", 1));
    guard_until(&sandbox, || !exists(&sandbox, &old));
    sandbox.run("receipts verify").exits(1).says("entry 1 was edited");
    sandbox.write(&edited, whole);
    sandbox.run("receipts verify").exits(0).says("Intact: 5 events");
}

#[test]
fn the_oldest_events_go_once_the_log_is_too_large() {
    let sandbox = bounded("keep-days = 0\nkeep-mib = 1");
    let sessions = [2001, 2002, 2003].map(|year| log(&sandbox, year, 700));
    sandbox.run("receipts sign").exits(0);
    let files = || files_under(&sandbox.path(&format!("{STATE}/events")));
    let size = || files().iter().map(|path| path.metadata().map_or(0, |file| file.len())).sum::<u64>();
    guard_until(&sandbox, || size() < 1 << 20);
    assert!(size() > 900_000 && !exists(&sandbox, &sessions[0]));
    assert_eq!(sandbox.read(&sessions[2]).lines().count(), 700);
    sandbox.run("receipts verify").exits(0).says("Intact");
    sandbox.run("doctor").never_says("events.keep-mib");
}

#[test]
fn a_clock_that_leaps_ahead_costs_no_events_at_first() {
    let sandbox = bounded("");
    let (old, [ran, stepped]) =
        (log(&sandbox, 2001, 3), ["ran", "stepped"].map(|name| format!("{STATE}/retention/{name}")));
    sandbox.write(&ran, "");
    backdate(&sandbox.path(&ran), 500 * DAY);
    guard_until(&sandbox, || exists(&sandbox, &stepped));
    assert!(exists(&sandbox, &old));
    backdate(&sandbox.path(&stepped), 8 * DAY);
    guard_until(&sandbox, || !exists(&sandbox, &old));
}

#[test]
fn an_export_whose_position_is_damaged_keeps_its_events_and_is_named() {
    let (sandbox, position) = (bounded(""), format!("{STATE}/exports/lost.json"));
    log(&sandbox, 2001, 3);
    sandbox.write(&position, "{");
    sandbox.run("events trim --keep-last 0").exits(0).says("Dropped 0 events").says("lost.json");
    sandbox.run("doctor").exits(2).says("lost.json");
    std::fs::remove_file(sandbox.path(&position)).unwrap();
    sandbox.run("events trim --keep-last 0").exits(0).says("Dropped 3 events");
}

#[test]
fn receipts_go_after_their_events_and_no_other_may_be_missing() {
    let sandbox = bounded("keep-mib = 1");
    let sessions = Vec::from_iter((1600..2000).map(|year| log(&sandbox, year, 1)));
    sandbox.run("receipts sign").exits(0);
    guard_until(&sandbox, || sandbox.read(LEDGER).lines().next().is_some_and(|first| !first.contains("null")));
    assert!(sessions.iter().all(|file| !exists(&sandbox, file)));
    sandbox.run("receipts verify").exits(0).says("Intact: 2 events");
    sandbox.write(LEDGER, sandbox.read(LEDGER).split_once('\n').unwrap().1);
    sandbox.run("receipts verify").exits(1).says("a receipt was removed");
}

#[test]
fn the_first_shortened_receipts_still_verify() {
    let sandbox = Sandbox::new();
    sandbox.write(LEDGER, include_str!("../frozen/v2.receipts.jsonl"));
    sandbox.write("kept.pub", include_str!("../frozen/v2.receipts.pub"));
    sandbox.run("receipts verify --pub kept.pub").exits(0).says("3 receipts");
}
