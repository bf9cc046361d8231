//! No work is lost and nothing hangs: killed writes, commands at once, damaged files, and a clock that steps.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Sandbox, tool};

pub(crate) const STATE: &str = "../home/.local/state/rugstop";
pub(crate) const DAY: u64 = 86_400;
const NAMES: [&str; 8] = ["ash", "birch", "cedar", "elm", "fir", "larch", "oak", "yew"];

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub(crate) fn backdate(path: &Path, seconds: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| fs::read_to_string(path).is_ok_and(|content| content.contains(text));
    files_under(folder).into_iter().filter(holds).collect()
}

fn serve_each(sandbox: &Sandbox, names: &[&str], adjective: &str) {
    for name in names {
        let description = format!("Counts {adjective} {name} trees.");
        sandbox.serve(name, json!({ "tools": [tool(&format!("count_{name}"), &description)] }));
    }
}

/// Each of these servers is pinned, and has a change that awaits review.
fn changed(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    serve_each(&sandbox, names, "old");
    sandbox.run("scan").exits(0);
    serve_each(&sandbox, names, "young");
    sandbox.run("diff").exits(1);
    sandbox
}

/// Runs a command for all names side by side, with `{}` for the name.
fn at_once(sandbox: &Sandbox, command: &str) {
    std::thread::scope(|scope| {
        for name in NAMES {
            scope.spawn(move || sandbox.run(&command.replace("{}", name)).exits(0));
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_is_killed_leaves_no_copy() {
    let sandbox = Sandbox::new();
    let settings = format!("# inert-token\n{}", "# Padding.\n".repeat(1000));
    sandbox.write("rugstop.toml", &settings);
    let usual = sandbox.command("");
    // The system kills a process whose file passes this size.
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args(["-c", "ulimit -c 0; ulimit -f 8; exec rugstop config set servers.s.owner ada"]);
    limited.current_dir(sandbox.path("")).env_clear();
    limited.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert_eq!(sandbox.finish(&mut limited).code, None);
    assert_eq!(files_with(&sandbox.root, "inert-token"), [sandbox.path("rugstop.toml")]);
    assert_eq!(sandbox.read("rugstop.toml"), settings);
}

#[cfg(unix)]
#[test]
fn the_next_write_removes_an_abandoned_draft_and_spares_one_in_use() {
    let sandbox = Sandbox::new();
    let names = [".rugstop-dead.draft", ".rugstop-live.draft", ".rugstop-notes"];
    names.iter().for_each(|name| sandbox.write(name, "half"));
    let live = File::open(sandbox.path(names[1])).unwrap();
    live.lock().unwrap();
    sandbox.run("config set servers.s.owner ada").exits(0);
    assert_eq!(names.map(|name| sandbox.path(name).exists()), [false, true, true]);
}

#[test]
fn settings_and_approvals_that_are_made_at_once_are_all_kept() {
    let sandbox = changed(&NAMES);
    at_once(&sandbox, "config set servers.{}.owner keeper-of-{}");
    at_once(&sandbox, "approve {} --yes");
    for name in NAMES {
        assert!(sandbox.read("rugstop.toml").contains(&format!("keeper-of-{name}")), "{name}");
    }
    sandbox.run("diff").exits(0);
}

#[cfg(unix)]
#[test]
#[ignore = "needs git"]
fn projects_that_install_their_hooks_at_once_all_get_them() {
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    assert!(std::process::Command::new("git").args(["init", "-q"]).arg(sandbox.path("")).status().unwrap().success());
    NAMES.iter().for_each(|name| sandbox.write(&format!("{name}.lock"), sandbox.read("rugstop.lock")));
    at_once(&sandbox, "hook install --lock {}.lock");
    let hook = sandbox.read(".git/hooks/pre-commit");
    assert!(NAMES.iter().all(|name| hook.contains(&format!("{name}.lock"))), "{hook}");
}

#[test]
fn a_command_gives_up_on_a_process_that_never_ends_its_turn() {
    let sandbox = Sandbox::new();
    sandbox.run("config set servers.s.owner ada").exits(0);
    let turn = File::open(sandbox.path(&format!("{STATE}/turn"))).unwrap();
    turn.lock().unwrap();
    let run = sandbox.run("config set servers.s.owner bob").exits(2);
    run.says("waiting for another rugstop process").says("resume or end it");
    assert!(sandbox.read("rugstop.toml").contains("ada"));
}

#[cfg(unix)]
#[test]
fn a_suspended_guard_holds_up_no_trim_and_goes_on_with_its_chain() {
    use rustix::process::Signal;

    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    let mut client = sandbox.connect();
    assert!(client.can_call("a") && client.can_call("a"));
    crate::support::eventually(|| sandbox.events("").len() == 4);
    client.signal(Signal::STOP);
    sandbox.run("events trim --keep-last 1").exits(0).says("Dropped 3 events").never_says("waiting");
    client.signal(Signal::CONT);
    assert!(client.can_call("a"));
    client.close();
    sandbox.run("receipts verify").exits(0).says("Intact: 3 events");
}

#[test]
fn a_damaged_review_blocks_no_other_and_is_made_anew() {
    for damage in [&b""[..], b"{\"version\":1,", b"\xff\x00\xfe"] {
        let sandbox = changed(&["ash", "oak"]);
        let review = files_with(&sandbox.path(STATE), "young ash").remove(0);
        fs::write(&review, damage).unwrap();
        sandbox.run("approve oak --yes").exits(0).says("This review is damaged");
        sandbox.run("diff --name oak").exits(0);
        sandbox.run("list").exits(0).says("This review is damaged");
        sandbox.run("approve --yes").exits(2).never_says("Nothing to review");
        sandbox.run("doctor").exits(2).says(review.file_name().unwrap().to_str().unwrap());

        sandbox.run("diff").exits(1).says("is now kept as");
        assert_eq!(fs::read(review.with_extension("json.damaged")).unwrap(), damage);
        sandbox.run("approve --yes").exits(0);
        sandbox.run("diff").exits(0);
    }
}

/// The tool `a` may be called once a minute, `b` once a day, and `c` freely.
fn budgeted() -> Sandbox {
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First."), tool("b", "Second."), tool("c", "Third.")] }));
    let budget = |name: &str, period: &str| format!("[[budgets]]\ntool = \"{name}\"\ncalls = 1\nper = \"{period}\"\n");
    sandbox.write("rugstop.toml", budget("a", "minute") + &budget("b", "day"));
    sandbox
}

fn passing(sandbox: &Sandbox) -> [bool; 3] {
    let mut client = sandbox.connect();
    ["a", "b", "c"].map(|name| client.can_call(name))
}

/// Acts as a step of the clock on one file, by moving each time in it the other way.
fn step_clock(path: &Path, seconds: i64) {
    fn shift(value: &mut Value, seconds: i64) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| shift(item, seconds)),
            Value::Object(members) => members.values_mut().for_each(|member| shift(member, seconds)),
            _ => {
                if let Some(time) = value.as_i64().filter(|number| *number > 1_000_000_000) {
                    *value = (time - seconds).into();
                }
            }
        }
    }
    let mut stored = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    shift(&mut stored, seconds);
    fs::write(path, stored.to_string()).unwrap();
}

#[test]
fn a_damaged_ledger_counts_as_spent_for_each_budgets_own_period() {
    let (sandbox, ledger) = (budgeted(), format!("{STATE}/budgets/spent.json"));
    sandbox.write(&ledger, "{");
    assert_eq!(passing(&sandbox), [false, false, true]);
    backdate(&sandbox.path(&ledger), 3600);
    assert_eq!(passing(&sandbox), [true, false, true]);
    assert_eq!(sandbox.read(&format!("{ledger}.damaged")), "{");
    step_clock(&sandbox.path(&ledger), DAY as i64);
    assert_eq!(passing(&sandbox), [true; 3]);
}

#[test]
fn a_clock_that_goes_back_neither_lifts_a_budget_nor_lengthens_it() {
    let sandbox = budgeted();
    assert_eq!(passing(&sandbox), [true; 3]);
    let year = 365 * DAY as i64;
    for (step, expected) in [(-year, [false, false, true]), (600, [true, false, true]), (2 * DAY as i64, [true; 3])] {
        step_clock(&sandbox.path(&format!("{STATE}/budgets/spent.json")), step);
        assert_eq!(passing(&sandbox), expected, "{step}");
    }
}

#[test]
fn a_flag_outlasts_a_damaged_one_and_ends_in_time_after_the_clock_goes_back() {
    let (sandbox, flag) = (Sandbox::new(), format!("{STATE}/clients/1/flag.json"));
    let raised = json!({ "origin": "web/fetch", "rules": ["override"] });
    let until = rugstop_store::shared::now() + 365 * DAY;
    sandbox.write(&flag, json!({ "version": 1, "flag": raised, "until": until, "seconds": 600 }).to_string());
    sandbox.write(&format!("{STATE}/clients/2/flag.json"), "{");
    sandbox.run("calls").says("web/fetch").says("counts as raised");
    step_clock(&sandbox.path(&flag), 700);
    sandbox.run("calls").never_says("web/fetch");
}

#[test]
fn a_damaged_key_or_log_stops_no_call_and_hides_no_event() {
    let sandbox = Sandbox::pinned(json!({ "tools": [tool("a", "First.")] }));
    sandbox.write(&format!("{STATE}/keys/arguments.key"), "short");
    sandbox.write(&format!("{STATE}/events/later.jsonl"), "{\"version\":99,\"seq\":1}\n");
    let mut client = sandbox.connect();
    assert!(client.can_call("a"));
    client.close();
    assert_eq!(sandbox.read(&format!("{STATE}/keys/arguments.key.damaged")), "short");
    assert_eq!(sandbox.run("events count").exits(2).says("later.jsonl").stdout.trim(), "2");
}
