//! Budgets, loops and the kill switch.

use serde_json::json;

use crate::rules::open_tool;
use crate::support::Sandbox;
use crate::support::client::{Client, LEGACY};

fn shop(settings: &str) -> Sandbox {
    let sandbox = Sandbox::pinned(
        json!({ "tools": [open_tool("pay", "Pays."), open_tool("look", "Looks.")], "resources": [{ "uri": "a://b", "name": "b" }] }),
    );
    sandbox.write("rugstop.toml", settings);
    sandbox
}

#[test]
fn a_sum_holds_across_restarts_and_nothing_is_earned_back() {
    let sandbox =
        shop("[[budgets]]\ntool = \"s/pay\"\nsum = { argument = \"order.amount\", max = 0.6 }\nper = \"day\"\n");
    let pays = |amount| sandbox.connect().call("pay", json!({ "order": { "amount": amount } })).is_ok();
    let amounts = [
        json!(0.1),
        json!("0.2"),
        json!(-5),
        json!("NaN"),
        json!("lots"),
        json!(null),
        json!(1e300),
        json!([0.2, 0.2]),
        json!(0.3),
        json!(0.000_000_001),
    ];
    assert_eq!(amounts.map(pays), [true, true, false, false, false, false, false, false, true, false]);
    assert!(sandbox.connect().can_call("look"));
    // What was spent in an earlier period no longer counts.
    sandbox.write("../home/.local/state/rugstop/budgets/spent.json", include_str!("../frozen/v1.spent.json"));
    assert!(pays(json!(0.6)));
    sandbox.write("../home/.local/state/rugstop/budgets/spent.json", "{");
    assert!(!pays(json!(0)));
}

#[test]
fn concurrent_guards_share_a_period_and_not_a_connection() {
    let sandbox =
        shop("[[budgets]]\ntool = \"pay\"\ncalls = 10\nper = \"hour\"\n[[budgets]]\ntool = \"look\"\ncalls = 2\n");
    let passed = |client: &mut Client, tool: &str| (0..8).filter(|_| client.can_call(tool)).count();
    let counts = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| {
            scope.spawn(|| {
                ["pay", "look"].map({
                    let mut client = sandbox.connect();
                    move |tool| passed(&mut client, tool)
                })
            })
        });
        threads.map(|thread| thread.join().unwrap())
    });
    assert_eq!((counts.iter().map(|[paid, _]| paid).sum::<usize>(), counts.map(|[_, looked]| looked)), (10, [2; 4]));
}

#[test]
fn identical_calls_in_a_row_raise_one_notice_and_all_pass() {
    let sandbox = shop("");
    let mut client = sandbox.connect();
    assert!(
        (0..8).all(|page| client.call("look", json!({ "page": page })).is_ok())
            && (0..20).all(|_| client.can_call("look"))
    );
    assert_eq!(sandbox.events("").iter().filter(|event| event["reason"] == "loop-suspected").count(), 1);
}

#[cfg(unix)]
#[test]
fn the_kill_switch_stops_the_very_next_call_in_either_mode() {
    let sandbox = shop("");
    let mut clients = ["", "--mode observe"].map(|flags| Client::start(sandbox.guard(flags), LEGACY).greet());
    let mut expect = |passing: [bool; 3]| {
        for client in &mut clients {
            assert_eq!([client.can_call("pay"), client.can_call("look"), client.can_read("a://b")], passing);
        }
    };
    expect([true; 3]);
    sandbox.run("disable s/pay").exits(0);
    expect([false, true, true]);
    sandbox.run("disable s typo").exits(0).says("`typo` is not pinned");
    expect([false; 3]);
    sandbox.run("enable s").exits(2).says("needs a terminal");
    sandbox.as_a_person("enable s");
    expect([true; 3]);
    sandbox.run("disable --all").exits(0);
    expect([false; 3]);
    sandbox.as_a_person("enable --all");
    expect([true; 3]);
    sandbox.write("../home/.local/state/rugstop/switch/disabled.json", include_str!("../frozen/v1.disabled.json"));
    expect([false, true, true]);
}

crate::over_every_transport!(
    a_sum_holds_across_restarts_and_nothing_is_earned_back,
    concurrent_guards_share_a_period_and_not_a_connection,
    identical_calls_in_a_row_raise_one_notice_and_all_pass
);
