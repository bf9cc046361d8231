//! Protected files that appear where no broker can refuse them.

use crate::machine::{Machine, UNBROKERED, on_each};
use crate::processes::{rest, start};

/// What a server's log says once it has been stopped.
#[track_caller]
fn stopped(machine: &Machine, script: &str) -> String {
    let output = machine.confined(&["sh", "-ec", &format!("{script}; sleep 30; echo survived")]).output().unwrap();
    assert_eq!(output.stdout, b"", "{script}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_protected_file_is_set_aside_however_and_wherever_it_is_made() {
    on_each(UNBROKERED, |machine| {
        machine.outside("mkdir -p project/old/er");
        machine.grant_writing("project");
        for (script, file) in [
            ("exec 3>.mcp.json", ".mcp.json"),
            ("echo x >old/er/.mcp.json", "old/er/.mcp.json"),
            ("mkdir -p new/er; echo x >new/er/.mcp.json", "new/er/.mcp.json"),
            ("mkdir c; echo x >c/settings.json; mv c .client", ".client/settings.json"),
            (
                "mkdir old/e; echo x >old/e/settings.json; sleep 0.2; mv old/e old/er/.client",
                "old/er/.client/settings.json",
            ),
            ("mkdir d; echo x >d/settings.json; ln -s ../d old/.client", "old/.client"),
            (
                "git init -q a; cd a/.git/hooks; cp pre-push.sample a.sample; mv a.sample pre-push",
                "a/.git/hooks/pre-push",
            ),
            ("git init -q b; git -C b config core.pager more", "b/.git/config"),
        ] {
            let said = stopped(machine, script);
            let aside = said.split('"').nth(3).unwrap();
            assert!(aside.contains(&format!("project/{file}.set-aside-")) && said.lines().count() == 1, "{said}");
            assert!(std::fs::exists(aside).unwrap() && !machine.path("project").join(file).exists(), "{said}");
        }
        let last_deed = machine.confined(&["sh", "-c", "touch x; mv x .mcp.json"]).output().unwrap();
        assert!(String::from_utf8_lossy(&last_deed.stderr).contains(".mcp.json.set-aside-"));
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn honest_work_and_the_users_own_files_stop_nothing() {
    on_each(UNBROKERED, |machine| {
        machine.outside(
            "git init -q project/old; cd project/old; echo old | tee .mcp.json >.git/hooks/pre-push; \
             git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m a",
        );
        machine.grant_writing("project");
        let script = "git init -q a; git -C a remote add origin https://example.com/a; git clone -q a b 2>&-; \
                      mkdir -p node_modules/x; : >node_modules/x/.mcp.json; mv old app; \
                      echo; while [ ! -e done ]; do sleep 0.02; done; sleep 0.3; cat app/.mcp.json";
        let (mut server, _, output) = start(machine, &["sh", "-ec", script]);
        machine.outside(
            "cd project; echo new >draft; mv draft app/.mcp.json; git -C app config a.b c; \
             sed -i s/old/new/ app/.git/hooks/pre-push; git -C app worktree add -q ../../tree; touch done",
        );
        assert!(server.wait().unwrap().success());
        assert_eq!(rest(output), "new\n");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_file_that_appears_while_the_server_waits_is_the_users() {
    on_each(&UNBROKERED[..1], |machine| {
        machine.grant_writing("project");
        let (mut server, _, output) = start(machine, &["sh", "-c", "echo; read go; sleep 0.3; cat .mcp.json"]);
        machine.outside("sleep 1; echo mine >project/.mcp.json; sleep 1");
        assert!(server.wait().unwrap().success());
        assert_eq!(rest(output), "mine\n");
    });
}
