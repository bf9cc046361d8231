//! Signed locks.

use serde_json::{Value, json};

use crate::support::{Sandbox, tool};

fn saying(description: &str) -> Value {
    json!({ "tools": [tool("a", description)] })
}

fn signed() -> Sandbox {
    let sandbox = Sandbox::pinned(saying("First."));
    sandbox.write("rugstop.toml", "profile = \"strict\"\n");
    sandbox.key("ann");
    sandbox.run("sign --key ../ann").exits(0).says("rugstop.lock.sig");
    sandbox
}

#[test]
fn an_altered_unsigned_or_wrongly_signed_lock_starts_nothing() {
    let approve = |sandbox: &Sandbox| {
        sandbox.serve("s", saying("Second."));
        sandbox.run("diff").exits(1);
        sandbox.run("approve --yes").exits(0).says("no longer as it was signed");
    };
    type Spoiling = fn(&Sandbox);
    let cases: [(Spoiling, &str); 7] = [
        (approve, "it has changed since it was signed"),
        (|one| one.write("rugstop.toml", "profile = \"none\"\n"), "it has changed since it was signed"),
        (|one| std::fs::remove_file(one.path("rugstop.toml")).unwrap(), "it has changed since it was signed"),
        (|one| std::fs::remove_file(one.path("rugstop.lock.sig")).unwrap(), "it is not signed"),
        (|one| one.write("rugstop.lock.sig", "<<<<<<< HEAD"), "its signature is damaged"),
        (|one| drop((one.key("eve"), one.run("sign --key ../eve"))), "which is not in ../ann.pub"),
        (|one| one.sign_file("ann", "git", "rugstop.lock"), "for another purpose"),
    ];
    for (spoil, cause) in cases {
        let sandbox = signed();
        sandbox.run("diff --trust ../ann.pub").exits(0).says("A trusted key has signed");
        spoil(&sandbox);
        let before = sandbox.received("s");
        sandbox.run("diff --trust ../ann.pub").exits(2).says(cause).says("rugstop sign");
        sandbox.run("run --name s --trust ../ann.pub -- puppet ../served/s").exits(2).says(cause);
        sandbox.run("doctor --trust ../ann.pub").exits(2).says(cause);
        assert_eq!(sandbox.received("s"), before);
    }
}

#[test]
fn trust_comes_from_the_environment_or_the_user_and_never_from_the_project() {
    let sandbox = signed();
    let eve = sandbox.key("eve");
    for keys in ["../eve.pub", &eve] {
        sandbox.finish(sandbox.command("diff").env("RUGSTOP_TRUST", keys)).exits(2).says("not trusted");
    }
    sandbox.finish(sandbox.command("diff").env("RUGSTOP_TRUST", "")).exits(2).says("RUGSTOP_TRUST is empty");
    sandbox.run("config set --global signing.trust ~/../eve.pub").exits(0);
    sandbox.run("diff").exits(2).says("not trusted");
    sandbox.run("diff --trust ../ann.pub").exits(0);

    sandbox.run("config unset --global signing.trust").exits(0);
    sandbox.write("rugstop.toml", "\n[signing]\ntrust = \"../eve.pub\"\n");
    sandbox.run("diff").exits(2).says("line 3").says("a project cannot set [signing]");
}

#[test]
fn allowed_signers_are_read_with_their_options() {
    let sandbox = signed();
    let (ann, eve) = (sandbox.key("ann"), sandbox.key("eve"));
    let cases = [
        (format!("\u{feff}# team\r\n\r\neve@example.com {eve}\r\n  ann@example.com,a@example.org\t{ann}\r\n"), ""),
        (format!("ann namespaces=\"git,rug*\",valid-after=\"20200101\" {ann}"), ""),
        (format!("ann namespaces=\"git\" {ann}"), "is limited to other namespaces"),
        (format!("ann valid-before=\"20200101\" {ann}"), "has expired"),
        (format!("ann cert-authority {ann}"), "is only a certificate authority"),
        (format!("{eve}\nann colour=\"red\" {ann}"), "line 2: unknown option `colour`"),
        (format!("@revoked * {ann}"), "line 1"),
        (sandbox.read("../ann"), "this is a private key"),
        (String::new(), "no public key"),
    ];
    for (signers, objection) in cases {
        sandbox.write("../signers", signers);
        sandbox.run("diff --trust ../signers").exits(if objection.is_empty() { 0 } else { 2 }).says(objection);
    }
}

#[test]
fn a_checkout_with_other_line_ends_still_verifies() {
    let sandbox = signed();
    for file in ["rugstop.lock", "rugstop.toml", "rugstop.lock.sig"] {
        sandbox.write(file, format!("\u{feff}{}", sandbox.read(file).replace('\n', "\r\n")));
    }
    sandbox.run("diff --trust ../ann.pub").exits(0);
}

#[cfg(unix)]
#[test]
fn approving_on_a_terminal_signs_the_review_and_nothing_that_was_slipped_in() {
    let sandbox = Sandbox::pinned(saying("First.")).sealed();
    sandbox.run("config set --global signing.key ~/../ann").exits(0);
    sandbox.serve("s", saying("Second."));
    sandbox.run("diff").exits(1);
    assert!(sandbox.as_a_person("approve --yes").contains("Signed rugstop.lock"));
    sandbox.run("diff").exits(0);

    sandbox.serve("s", saying("Third."));
    sandbox.run("diff").exits(1);
    sandbox.write("rugstop.toml", "mode = \"observe\"\n");
    assert!(sandbox.as_a_person("approve --yes").contains("has more in it"));
    sandbox.run("diff").exits(2);
}

#[test]
fn an_agents_approval_is_not_signed() {
    let sandbox = Sandbox::pinned(saying("First.")).sealed();
    sandbox.run("config set --global signing.key ~/../ann").exits(0);
    sandbox.serve("s", saying("Second."));
    sandbox.run("diff").exits(1);
    sandbox.run("approve --yes").exits(0).says("rugstop sign");
    sandbox.run("diff").exits(2);
}

#[test]
fn doctor_says_when_a_signature_protects_nothing() {
    let sandbox = signed();
    sandbox.run("doctor").says("no key is trusted");
    sandbox.write("ann.pub", sandbox.read("../ann.pub"));
    sandbox.run("doctor --trust ann.pub").says("is inside the project");
    sandbox.run("doctor --trust ../ann.pub").never_says("trusted");
}

#[test]
fn the_first_signature_format_still_verifies() {
    let sandbox = Sandbox::new();
    sandbox.key("ann");
    sandbox.serve("s", saying("First."));
    sandbox.write("rugstop.lock", include_str!("../frozen/v1.signed.lock"));
    sandbox.write("rugstop.lock.sig", include_str!("../frozen/v1.signed.lock.sig"));
    sandbox.write("s.json", include_str!("../frozen/v1.manifest.json"));
    sandbox.write("s.json.sig", include_str!("../frozen/v1.manifest.json.sig"));
    sandbox.key("author");
    sandbox.follow_publisher("");
    sandbox.run("diff --trust ../ann.pub").exits(0);
}
