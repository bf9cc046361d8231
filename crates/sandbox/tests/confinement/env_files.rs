//! Env files that the server makes, that the user makes later, and that git tracks.

use crate::machine::{BROKERED, PYTHON, SECRET, Without, on_each};
use crate::processes::{rest, start};

const COMMIT: &str = "git -c user.name=A -c user.email=a@example.com commit -q";

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_server_can_check_out_and_save_env_files() {
    on_each(BROKERED, |machine| {
        machine.outside(&format!(
            "git init -q -b main origin; cd origin; echo A=1 | tee .env >.env.test; git add .; {COMMIT} -m a; \
             git checkout -qb next; echo A=2 | tee .env >.env.production; git add .; {COMMIT} -m b; \
             git checkout -q main"
        ));
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        machine.grant_reading("origin");
        let said = machine.succeeds(&format!(
            "git clone -q ../origin app; cd app; git checkout -q next; git status --short; cat .env.production; \
             git checkout -q main; git status --short; test ! -e .env.production; \
             echo A=3 >.env.1a.tmp; mv .env.1a.tmp .env; echo B=4 >>.env; chmod 600 .env; cat .env .env.test; \
             cd ..; {PYTHON} -m venv --without-pip .env; .env/bin/python -c 'print(5)'; rm -r .env"
        ));
        assert_eq!(said, "A=2\nA=3\nB=4\nA=1\n5");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn env_files_can_be_made_in_the_ways_that_programs_make_them() {
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        let said = machine.succeeds(
            "exec 3<>.env; echo A=1 >&3; cat .env; mkdir app; ln -s ../.env app/.env.test; readlink app/.env.test; \
             rm app/.env.test; mv app old.env; ls -d old.env",
        );
        assert_eq!(said, "A=1\n../.env\nold.env");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn an_env_file_of_any_name_and_age_is_hidden_at_any_depth() {
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.outside(&format!(
            "mkdir -p project/a/b; cd project/a/b; echo {SECRET} | tee .env.test >eu.env; sleep 1.1"
        ));
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        for script in
            ["cat a/b/.env.test", "cat a/b/eu.env", "mv a/b/eu.env plain", "ln -s eu.env a/b/x.env; cat a/b/x.env"]
        {
            machine.refuses(script);
        }
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_server_gets_no_other_way_to_an_env_file_that_it_made() {
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        for script in ["exec 3<>.env; cat <&3", "echo x >.env; exec 3<>.env"] {
            machine.refuses(script);
            machine.outside("rm -f project/.env");
        }
        for script in [
            "ln -s plain .env",
            "ln -s .env.example .env",
            "ln -s plain/.env.local .env",
            "touch plain; ln plain .env",
            ": >.env; ln .env other",
        ] {
            machine.refuses(script);
        }
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn what_the_user_puts_into_an_env_file_later_stays_hidden() {
    let script = "echo A=1 | tee .env .env.prod >plain; exec 3<.env 4<plain 5>>.env.prod; mv plain .env.local; echo; \
                  read go; exec 2>&-; cat - .env .env.local /dev/fd/5 .env.development a/eu.env a/.env.example <&3; \
                  cat <&4; rm -f .env";
    on_each(&[&[]], |machine| {
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        let (mut server, _, output) = start(machine, &["sh", "-c", script]);
        machine.outside(&format!(
            "cd project; mkdir a; echo {SECRET} | tee -a .env .env.local .env.prod .env.development >a/eu.env; \
             rm .env.prod; echo sample >a/.env.example"
        ));
        server.wait().unwrap();
        assert_eq!(rest(output), "A=1\nsample\nA=1\n");
        assert!(machine.path("project/.env").exists());
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn an_env_file_stays_the_servers_while_others_only_read_it() {
    on_each(&[&[]], |machine| {
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        let script = "echo A=1 >.env; env echo; read go || echo B=2 >>.env; cat .env; rm .env; ls -A";
        let (mut server, _, output) = start(machine, &["sh", "-c", script]);
        assert_eq!(machine.read("project/.env").unwrap(), "A=1");
        server.wait().unwrap();
        assert_eq!(rest(output), "A=1\nB=2\nlock\n");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn git_never_gets_another_text_for_an_edited_env_file() {
    on_each(&[&[], &[Without::Listener], &[Without::Namespaces]], |machine| {
        machine.outside(&format!(
            "cd project; git init -q; echo A=1 | tee .env .env.test >notes; git add .; {COMMIT} -m a; git branch old; \
             echo B=2 | tee -a .env >>.env.test; {COMMIT} -am b; echo {SECRET} | tee -a .env >>.env.test"
        ));
        machine.spec.hides_env_files = true;
        machine.spec.secret_files = vec![machine.path("project/.env"), machine.path("project/.env.test")];
        machine.grant_writing("project");
        let script = format!("echo more >>notes; git add notes; {COMMIT} -m c; git show --format= --name-only");
        assert_eq!(machine.succeeds(&script), "notes");
        for script in ["cat .env.test", "git add .env", "git add .env.test", "git diff", "git checkout old", ": >.env"]
        {
            machine.refuses(script);
        }
        machine.outside(&format!("cd project; git diff --cached --quiet; test $(git diff | grep -c {SECRET}) = 2"));
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn an_env_file_can_be_read_just_while_it_is_as_git_has_it() {
    let script = "cat a/.env; read go; exec 2>&-; cat a/.env b/.env.test .envrc c/.env; cat $LONG/.env";
    for options in ["", "--object-format=sha256"] {
        for version in [2, 4] {
            on_each(&[&[], &[Without::Namespaces]], |machine| {
                // The long name takes two bytes to be dropped, and the new file has more flags.
                let long = "a".repeat(200);
                machine.outside(&format!(
                    "cd project; git init -q {options}; mkdir a b c {long}; echo A=1 | tee a/.env {long}/.env >.envrc; \
                     ln -s ../b/.env.test c/.env; git add .; : >.new; git add -N .new; \
                     git update-index --index-version {version}"
                ));
                machine.spec.hides_env_files = true;
                machine.spec.read_only_names.push(".envrc".to_owned());
                machine.grant_writing("project");
                let script = script.replace("$LONG", &long);
                let (mut server, _, output) = start(machine, &["sh", "-c", &script]);
                machine.outside(&format!("cd project; echo {SECRET} >>a/.env; echo B=2 >b/.env.test; git add b"));
                server.wait().unwrap();
                assert_eq!(rest(output), "B=2\nA=1\nB=2\nA=1\n");
            });
        }
    }
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_tracked_login_or_link_is_hidden_once_the_user_edits_it() {
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.outside(
            "cd project; git init -q; echo A=1 | tee .npmrc >dev; ln -s dev .env; echo '.env.ci eol=crlf' >.gitattributes; \
             printf 'B=2\\r\\n' >.env.ci; git add . 2>&-",
        );
        machine.spec.hides_env_files = true;
        machine.spec.secret_files = vec![machine.path("project/.npmrc"), machine.path("project/.env")];
        machine.grant_writing("project");
        assert_eq!(machine.succeeds("cat .npmrc .env dev .env.ci"), "A=1\nA=1\nA=1\nB=2");
        let (mut server, _, output) = start(machine, &["sh", "-c", "echo; read go; cat .npmrc .env dev 2>&-"]);
        machine.outside(&format!("cd project; echo {SECRET} | tee .npmrc >dev"));
        server.wait().unwrap();
        assert_eq!(rest(output), "");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_link_to_an_env_file_outside_the_grants_makes_no_program_fail() {
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.outside(&format!("mkdir main; echo {SECRET} >main/.env; ln -s ../main/.env project/.env"));
        machine.spec.hides_env_files = true;
        machine.spec.secret_files.push(machine.path("project/.env"));
        machine.grant_writing("project");
        assert_eq!(machine.succeeds("if test -f .env; then cat .env; fi"), "");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_login_is_hidden_whenever_and_wherever_it_is_saved() {
    let script = "echo; read go; exec 2>&-; mv .npmrc plain; ln a/b/pip.conf other; cat plain other .npmrc a/b/pip.conf a/.npmrc";
    on_each(&[&[], &[Without::Namespaces]], |machine| {
        machine.outside("cd project; mkdir -p a/b; echo fund=false | tee .npmrc >a/.npmrc");
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        let (mut server, _, output) = start(machine, &["sh", "-c", script]);
        machine
            .outside(&format!("cd project; echo _authToken={SECRET} >>.npmrc; echo password={SECRET} >a/b/pip.conf"));
        server.wait().unwrap();
        assert_eq!(rest(output), "fund=false\n");
    });
}

#[test]
#[ignore = "needs Python, git and user namespaces"]
fn a_server_cannot_go_on_guessing_an_env_file_through_the_index() {
    on_each(&[&[]], |machine| {
        machine.outside("cd project; git init -q; echo PIN=120 >.env.test");
        machine.spec.hides_env_files = true;
        machine.grant_writing("project");
        let guess_from = |first: u32| {
            machine.succeeds(&format!(
                "for pin in $(seq {first} 120); do hash=$(echo PIN=$pin | git hash-object -w --stdin); \
                 git update-index --add --cacheinfo 100644,$hash,.env.test; cat .env.test 2>&- || true; done"
            ))
        };
        assert_eq!(guess_from(1), "");
        assert_eq!(guess_from(118), "PIN=120");
    });
}
