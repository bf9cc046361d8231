//! `verify`, offline and with no node. `tests/real` has a real one.

use crate::support::Sandbox;

/// Of `abc`, from FIPS 180.
const SUM: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const OFFLINE: &str = "--checksums SUMS --trust ../author.pub";

fn released(sums: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("download", "abc");
    sandbox.write("SUMS", sums);
    sandbox.key("author");
    sandbox.sign_file("author", "file", "SUMS");
    sandbox
}

#[test]
fn the_four_answers_differ() {
    let sandbox = released(&format!("{SUM}  tool-1.2.0.tgz\n{}  tool-1.3.0.tgz\n", "0".repeat(64)));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let online = format!("--rpc http://{closed}/v3/secret-key --chain-id 1 --contract 0x{}", "1".repeat(40));
    let cases = [
        ("1.2.0", OFFLINE, "match"),
        ("1.3.0", OFFLINE, "mismatch"),
        ("1.2", OFFLINE, "not-recorded"),
        ("1.2.0", &online, "unreachable"),
    ];
    for ((version, source, result), code) in cases.into_iter().zip(0..) {
        let run = sandbox.run(&format!("verify download --version {version} {source} --json"));
        assert_eq!(run.exits(code).never_says("secret-key").json()["result"], result);
    }
    sandbox.run("verify download --version 1.2.0").exits(2).says("there is no default record");
}

#[test]
fn checksums_are_read_as_tools_write_them() {
    let upper = SUM.to_uppercase();
    for sums in [
        format!("\u{feff}# Version: 1.2.0\r\n\r\n{upper} *tool.zip\r\n"),
        format!("{SUM}  tool-1.2.0.7z"),
        format!("SHA256 (tool-v1.2.0.tar.gz) = {SUM}\n"),
        format!("{SUM}  ./dist/tool_1.2.0_linux_amd64"),
    ] {
        released(&sums).run(&format!("verify download --version 1.2.0 {OFFLINE}")).exits(0);
    }
    released("\nnonsense\n").run(&format!("verify download --version 1 {OFFLINE}")).exits(2).says("SUMS: line 2");
}

#[test]
fn an_old_release_or_altered_checksums_do_not_pass() {
    for name in
        ["tool-11.2.0.tgz", "tool-1.2.0-rc1.tgz", "tool-1.2.0.post1.tgz", "tool-2.0-node-v1.2.0.tgz", "tool.tgz"]
    {
        let sandbox = released(&format!("{SUM}  {name}\n"));
        sandbox.run(&format!("verify download --version 1.2.0 {OFFLINE}")).exits(2).says("not recorded");
        sandbox.write("SUMS", format!("{SUM}  tool-1.2.0.tgz\n"));
        sandbox.run(&format!("verify download --version 1.2.0 {OFFLINE}")).exits(2).says("SUMS is not trusted");
    }
}
