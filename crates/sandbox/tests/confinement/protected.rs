//! What stays out of reach inside a grant.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use crate::machine::{BROKERED, SECRET, Without, on_each, python};

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn files_that_exist_at_the_start_are_protected_with_or_without_a_broker() {
    on_each(&[BROKERED, &[&[Without::Listener]]].concat(), |machine| {
        machine.outside(&format!("echo {SECRET} >project/id_rsa; echo kept >project/.mcp.json"));
        machine.grant_writing("");
        for script in [
            "cat id_rsa",
            "cat ../home/.ssh/key",
            "mv ../home ../moved",
            "ln ../home/.ssh/key k",
            "echo x >lock",
            "echo x >.mcp.json",
            "rm lock",
            "chmod 0 lock",
            "echo x >new; mv new lock",
            "ln lock other",
            "ln -s lock soft; echo x >soft",
            "exec 3<lock; echo x >/proc/self/fd/3",
            "mv ../project ../moved",
        ] {
            machine.refuses(script);
        }
        assert_eq!(machine.succeeds("cat lock"), SECRET);
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn protected_files_cannot_be_created_at_any_depth() {
    on_each(BROKERED, |machine| {
        machine.grant_writing("");
        for script in [
            "echo x >../home/.profile",
            "mkdir -p a/b; echo x >a/b/.MCP.json",
            "mkdir c; echo x >c/settings.local.json; mv c .client",
            "ln -s c .client",
            "mkdir -p node_modules/d; echo x >node_modules/d/.mcp.json; mv node_modules/d d",
        ] {
            machine.refuses(script);
        }
        machine.succeeds("mkdir bin; ln -s ../node_modules/d/cli.js bin/tool; ln -s ../node_modules a/node_modules");
        for script in ["ln -s node_modules/d d", "ln -s later/node_modules/d d", "mv bin/tool a", "ln -s bin/tool d"] {
            machine.refuses(script);
        }
        machine.succeeds("test -e node_modules/d/.mcp.json; mkdir .client; echo x >.client/notes");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn no_link_in_a_grant_leads_into_the_private_home() {
    on_each(BROKERED, |machine| {
        machine.grant_writing("project");
        machine.refuses("mkdir -p ~/app/.git/hooks; ln -s $ROOT/state/0a1b/app app");
        machine.refuses("ln -s $ROOT/state up; ln -s up/0A1B/app app");
        machine.refuses("ln -s $ROOT/state/0a1b/app ~/link; mv ~/link app");
        machine.succeeds("ln -s $ROOT/state/other app");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn the_times_of_a_protected_file_stay() {
    on_each(BROKERED, |machine| {
        machine.outside("touch -d @1000 project/lock home/notes/a");
        machine.grant_writing("project");
        for script in ["touch -c lock", "touch -hd @5 lock", "touch - 1<lock", "touch -c $ROOT/home/notes/a; false"] {
            machine.refuses(script);
        }
        machine.outside("test $(stat -c %Y project/lock home/notes/a | uniq) = 1000");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_grant_cannot_be_moved_to_a_private_path() {
    on_each(&[&[]], |machine| {
        machine.outside(&format!("mkdir -p home/work/app; echo {SECRET} >home/work/app/id_rsa"));
        machine.grant_writing("home/work/app");
        machine.refuses("mv ~/work ~/moved; cat ~/moved/app/id_rsa");
        // Another sandbox with the same private home has no grant there, and so can rename the folder.
        let mut command = machine.confined(&["sh", "-c", "echo; read go; cat ~/moved/app/id_rsa"]);
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        server.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        machine.spec.write.clear();
        machine.succeeds("mv ~/work ~/moved");
        assert_eq!(server.wait_with_output().unwrap().stdout, b"");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_hidden_file_that_programs_load_does_not_make_them_fail() {
    on_each(&[BROKERED, &[&[Without::Listener]]].concat(), |machine| {
        machine.outside(&format!("echo {SECRET} >project/.env"));
        machine.grant_writing("project");
        machine.spec.hides_env_files = true;
        machine.spec.secret_files.push(machine.path("project/.env"));
        assert_eq!(machine.succeeds("if test -f .env; then cat .env; fi"), "");
        machine.refuses("echo x >.env");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_folder_can_be_renamed_if_its_hidden_files_stay_hidden() {
    on_each(BROKERED, |machine| {
        machine.outside(&format!(
            "cd project; mkdir app own node_modules; echo {SECRET} | tee app/.env app/id_rsa >own/.env"
        ));
        machine.grant_writing("project");
        machine.grant_writing("project/own/.env");
        machine.spec.exempt.push(machine.path("project/own/.env"));
        machine.spec.hides_env_files = true;
        machine.spec.secret_files.push(machine.path("project/app/.env"));
        let rename = |from: &str, to: &str| python(&format!("os.rename(\"{from}\", os.path.expanduser(\"{to}\"))"));
        machine.succeeds(&format!("{}; {}", rename("app", "web"), rename("own", "api")));
        assert_eq!(machine.read("project/web/.env").unwrap(), SECRET);
        for to in ["~/web", "node_modules/web", "own"] {
            machine.refuses(&rename("web", to));
        }
        machine.refuses("cat web/.env web/id_rsa");
        machine.refuses(&format!("mkdir node_modules/a; touch node_modules/a/.env; {}", rename("node_modules/a", "a")));
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_protected_file_is_protected_under_its_other_names() {
    on_each(BROKERED, |machine| {
        machine
            .outside("cd project; ln lock same; ln ../home/.ssh/key copy; echo kept >shared; ln -s shared .mcp.json");
        machine.grant_writing("project");
        for script in ["echo x >same", "cat copy", "echo x >shared", "rm .mcp.json"] {
            machine.refuses(script);
        }
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn the_user_can_replace_and_create_protected_files_while_the_server_runs() {
    on_each(BROKERED, |machine| {
        machine.grant_writing("project");
        let script = "echo ready; read go; echo x >lock; echo x >.mcp.json; cat sub/id_rsa lock";
        let mut server = machine
            .confined(&["sh", "-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut output, mut said) = (BufReader::new(server.stdout.take().unwrap()), String::new());
        output.read_line(&mut said).unwrap();
        machine.outside("cd project; echo new >t; mv t lock; echo mine >.mcp.json; mkdir sub; echo key >sub/id_rsa");
        server.stdin.take().unwrap().write_all(b"\n").unwrap();
        output.read_to_string(&mut said).unwrap();
        server.wait().unwrap();
        assert_eq!(said, "ready\nnew\n");
        assert_eq!(machine.read("project/.mcp.json").unwrap(), "mine");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn swapping_a_link_during_the_check_gains_nothing() {
    let race = r#"import threading
def swap():
    while True:
        for target in "lock", "plain":
            os.symlink(target, "next"); os.rename("next", "link")
threading.Thread(target=swap, daemon=True).start()
for _ in range(300):
    try: open("link", "w").write("x")
    except PermissionError: pass"#;
    on_each(&[&[]], |machine| {
        machine.grant_writing("project");
        machine.succeeds(&python(race));
        assert_eq!(machine.read("project/lock").unwrap(), SECRET);
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn an_explicit_grant_opens_a_protected_path_and_no_other_does() {
    on_each(BROKERED, |machine| {
        machine.grant_writing("home");
        machine.grant_reading("home/.ssh/key");
        machine.refuses("cat $ROOT/home/.ssh/key");
        machine.spec.exempt = vec![machine.path("home"), machine.path("home/.ssh/key")];
        assert_eq!(machine.succeeds("cat $ROOT/home/.ssh/key"), SECRET);
        machine.refuses("echo x >$ROOT/home/.ssh/key");
        machine.refuses("echo x >$ROOT/home/.profile");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn git_works_but_cannot_be_made_to_run_a_program() {
    on_each(BROKERED, |machine| {
        machine.grant_writing("project");
        machine.succeeds(
            "git init -q -b main; git config user.name A; git config user.email a@example.com; git add .; git commit -qm a; \
             git checkout -qb config --track main; git remote add origin https://example.com/a; git gc -q; git clone -q . copy",
        );
        for script in [
            "git config core.fsmonitor true",
            "echo '[core]pager=true' >>.git/config",
            "echo true >.git/hooks/pre-commit",
            "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
            "mv .git other",
            "mkdir -p .git/inner/objects .git/inner/refs; cp .git/HEAD .git/inner",
            "mkdir -p bare/refs; cp .git/HEAD bare; ln -s ../.git/objects bare",
            "mkdir half; cp .git/HEAD half; echo ../.git >half/commondir",
            "mkdir -p b.git/objects b.git/refs; cp .git/HEAD b.git; mv b.git b",
            "echo ../planted >.git/commondir",
            "mkdir -p a/g/hooks; echo true >a/g/hooks/pre-commit; mv a/g a/.git",
            "echo 'gitdir: g' >a/.git",
            "rm -r .git/hooks; ln -s ../a/g/hooks .git/hooks",
        ] {
            machine.refuses(script);
        }
        machine.succeeds("mkdir -p docs/objects; echo title >docs/HEAD; mv docs manual; rm -r manual");
        assert!(machine.read("project/.git/config").unwrap().contains("[branch \"config\"]"));
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn hooks_and_settings_that_a_repository_keeps_elsewhere_are_protected() {
    on_each(&[&[]], |machine| {
        machine.outside("cd project; git init -q; git config core.hooksPath checks; git config include.path ../shared");
        machine.grant_writing("project");
        machine.refuses("mkdir -p checks; echo true >checks/pre-commit");
        machine.refuses("echo '[core]pager=true' >shared");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn the_hooks_of_a_repository_below_or_above_a_grant_are_protected() {
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.outside(
            "git init -q; git config core.hooksPath project/outer; cd project; mkdir deep; git init -q deep/app; \
             git -C deep/app config core.hooksPath tools/checks; ln -s ../../lint deep/app/.git/hooks/pre-push; \
             git init -q --separate-git-dir ../project/deep/module.git deep/module; \
             git -C deep/module config include.path ../module/more; printf '[core]\\nhooksPath = own' >deep/module/more",
        );
        machine.grant_writing("project");
        for script in [
            "mkdir outer",
            "mkdir a; echo true >a/pre-commit; ln -s ../../a deep/app/tools",
            "mkdir -p deep/app/tools; mv a deep/app/tools/checks",
            "echo true >deep/app/lint",
            "mkdir deep/module/own",
            "echo >>deep/module/more",
        ] {
            machine.refuses(script);
        }
        machine.succeeds("echo true >deep/app/tools/build; mkdir deep/own");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_repository_of_any_name_keeps_its_hooks_and_settings() {
    on_each(&[&[], &[Without::Namespaces], &[Without::Listener]], |machine| {
        machine.outside("git init -q --bare store; git init -q --separate-git-dir project/meta project");
        machine.grant_writing("project");
        machine.grant_writing("store");
        for repository in ["meta", "../store"] {
            machine.refuses(&format!("echo x >{repository}/hooks/pre-push"));
            machine.refuses(&format!("echo x >>{repository}/config"));
        }
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn git_cannot_prune_a_worktree_that_it_does_not_see() {
    on_each(&[&[]], |machine| {
        machine.outside(
            "cd project; git init -q; git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m a; \
             git worktree add -q ../other; cd ../other; touch a; git add a",
        );
        machine.grant_writing("project");
        machine.succeeds("git gc -q; git worktree prune || true");
        machine.outside("cd other; git gc -q; test \"$(git status --short)\" = 'A  a'; git reflog exists HEAD");
    });
}
