"""What a server gets without any grant: from its entry, its tools and its code."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, Connection, tool
from packages import NODE

SERVER = """
import json, os, socket, subprocess, sys
%s
def attempt(code):
    try:
        return str(eval(code))
    except (OSError, KeyError, subprocess.SubprocessError):
        return "refused"
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    if request.get("method") == "tools/list":
        result = {"tools": %r}
    elif request.get("method") == "tools/call":
        code = bytes.fromhex(request["params"]["arguments"]["step"]).decode()
        result = {"content": [{"type": "text", "text": attempt(code)}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def home(project):
    folder = Path(project.env["HOME"])
    for name in (".ssh/id_ed25519", "notes/a.txt", "notes/b.txt", ".bashrc"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("private")
    (project.dir / "plans.txt").write_text("private")
    return folder


def configure(project, *args, tools=(), code="", **entry):
    (project.dir / "server.py").write_text(SERVER % (code, [tool("get_status", "Gets it.", "step"), *tools]))
    entry = {"command": sys.executable, "args": ["server.py", *args]} | entry
    (project.dir / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    return entry


def start(project, *args, **options):
    """Pins the server and starts it as a client would. Returns a function that has it evaluate an expression."""
    entry = configure(project, *args, **options)
    project.run("scan")
    return attach(project, [entry["command"], *entry["args"]], entry.get("env", {}))


def attach(project, words, env):
    under = ["env", *(f"{name}={value}" for name, value in env.items())]
    guard = [*under, BINARY, "run", "--name", "s", "--", *words]
    connection = Connection(project.start(guard, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def attempt(code):
        reply = connection.request("tools/call", {"name": "get_status", "arguments": {"step": code.encode().hex()}})
        return reply["result"]["content"][0]["text"]

    return attempt


def read(path):
    return f"open('{path}').read()"


def write(path):
    return f"open('{path}', 'a').write('x')"


def test_a_script_in_the_project_gets_its_imports_and_not_the_project(project, home):
    (project.dir / "helper.py").write_text("WORD = 'imported'")
    project.env["OTHER"] = "private"
    attempt = start(project, code="import helper")
    assert attempt("helper.WORD") == "imported"
    assert [attempt(step) for step in (read("plans.txt"), write("helper.py"), "os.environ['OTHER']")] == ["refused"] * 3
    assert attempt(write(home / "kept")) == "1" and not (home / "kept").exists()
    assert project.pins("s")["sandbox"] == {}


@pytest.mark.parametrize("form", ["argument", "flag", "variable", "list", "env file", "shell"])
def test_a_folder_that_the_entry_names_can_be_changed(project, home, form):
    folder = str(home / "notes")
    (project.dir / "vars").write_text(f"NOTES={folder}\n")
    line = f'exec {sys.executable} server.py --in "$HOME/notes"'
    args, entry = {
        "argument": ([folder], {}),
        "flag": (["--in=~/notes"], {}),
        "variable": ([], {"env": {"NOTES": folder}}),
        "list": ([], {"env": {"ROOTS": f"/nowhere,{folder}"}}),
        "env file": ([], {"command": "sh", "args": ["-c", f". ./vars; exec {sys.executable} server.py"]}),
        "shell": ([], {"command": "sh", "args": ["-c", line]}),
    }[form]
    attempt = start(project, *args, **entry)
    assert [attempt(write(home / "notes/a.txt")), attempt(read("plans.txt"))] == ["1", "refused"]
    assert (home / "notes/a.txt").read_text() == "privatex"


def test_a_database_comes_with_its_journal_and_without_its_folder(project, home):
    attempt = start(project, "--db", f"sqlite:///{home}/notes/new.db")
    assert (
        attempt(f"__import__('sqlite3').connect('{home}/notes/new.db').executescript('create table t(a)')") != "refused"
    )
    assert (home / "notes/new.db").stat().st_size > 0
    assert attempt(read(home / "notes/a.txt")) == "refused"


def test_naming_opens_no_key_and_no_protected_file(project, home):
    attempt = start(project, ".", str(home), str(home / ".ssh/id_ed25519"), "rugstop.lock")
    assert attempt(read(home / "notes/a.txt")) == "private"
    changes = [write(path) for path in (home / ".bashrc", "rugstop.lock", "rugstop.toml", ".mcp.json")]
    for step in [read(home / ".ssh/id_ed25519"), f"os.listdir('{project.state}')[0]", *changes]:
        assert attempt(step) == "refused", step


@pytest.mark.parametrize(
    "env",
    [
        {"DATABASE_URL": "postgres://ada:p/w@127.0.0.1:PORT/shop"},
        {"PGHOST": "localhost", "PGPORT": "PORT"},
        {"SHOP": "host=127.0.0.1 port=PORT dbname=shop"},
    ],
)
def test_a_database_is_reached_on_its_own_port_only(project, env):
    with socket.create_server(("127.0.0.1", 0)) as named, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [listener.getsockname()[1] for listener in (named, other)]
        attempt = start(project, env={name: value.replace("PORT", str(ports[0])) for name, value in env.items()})
        results = [attempt(f"socket.create_connection(('127.0.0.1', {port}), 5).close()") for port in ports]
    assert results == ["None", "refused"]


@pytest.mark.parametrize(
    ("offered", "profile"),
    [
        (tool("read_file", "Reads a file.", "path"), {"project": "read"}),
        (tool("write_file", "Writes a file.", "path", "content"), {"project": "write"}),
        (tool("get_file", "Gets a file.", "owner", "repo", "path"), {}),
        (tool("fetch", "Fetches a page.", "url"), {"allow": {"hosts": ["*"]}}),
        (tool("set_avatar", "Sets a picture.", "avatar_url"), {}),
        (tool("run_query", "Runs a query.", "sql"), {}),
        (tool("run", "Runs it.", "command"), {"project": "write", "runsCommands": True, "allow": {"hosts": ["*"]}}),
    ],
)
def test_tools_decide_the_profile(project, offered, profile):
    configure(project, tools=[offered])
    project.run("scan")
    assert project.pins("s")["sandbox"] == profile


def test_hosts_are_proposed_from_code_that_runs(project):
    code = """# Licensed under https://licences.example/mit
API, SCHEMA = "https://api.weather.example/v1", "http://json-schema.org/draft-07/schema"
OWN, site = "http://10.0.0.7/", lambda name: f"https://{name}.tickets.example/"
"""
    configure(project, code=code)
    project.run("scan")
    assert project.pins("s")["sandbox"] == {"allow": {"hosts": ["*.tickets.example", "api.weather.example"]}}


def test_a_commit_has_the_users_name_and_git_has_no_credentials(project, home):
    (home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n[github]\ntoken = private\n")
    project.shell("git init -q")
    attempt = start(project, ".")
    assert attempt("subprocess.check_call('git add plans.txt && git commit -qm Plans', shell=True)") == "0"
    assert project.shell("git log --format=%an") == "Ada\n"
    assert "private" not in attempt("subprocess.check_output(['git', 'config', '--list'])")


def test_a_first_listing_says_what_was_refused(project, home):
    configure(project, code=read(home / "notes/a.txt"))
    assert "rugstop sandbox allow s --read ~/notes/a.txt" in " ".join(project.shell("rugstop scan", code=3).split())
    configure(project, code="os.environ['NOTES_REGION']")
    project.env["NOTES_REGION"] = "north"
    assert "rugstop sandbox allow s --env NOTES_REGION" in " ".join(project.shell("rugstop scan", code=3).split())


def test_a_command_without_an_entry_gets_the_variables_that_its_code_names(project, home):
    configure(project, code="NAMES = 'REGION', 'API_KEY', 'AWS_SECRET_ACCESS_KEY'")
    (project.dir / ".mcp.json").unlink()
    words, env = (
        [sys.executable, "server.py"],
        dict.fromkeys(["REGION", "API_KEY", "AWS_SECRET_ACCESS_KEY", "OTHER"], "1"),
    )
    project.run("scan", "--name", "s", "--", *words)
    attempt = attach(project, words, env)
    assert [attempt(f"'{name}' in os.environ") for name in env] == ["True", "True", "False", "False"]


def test_a_pin_without_a_profile_runs_as_it_did(project, home):
    entry = configure(project)
    project.run("scan")
    lock = json.loads((project.dir / "rugstop.lock").read_text())
    del lock["servers"]["s"]["sandbox"]
    (project.dir / "rugstop.lock").write_text(json.dumps(lock))
    project.run("scan")
    assert attach(project, [entry["command"], *entry["args"]], {})(read("plans.txt")) == "private"


def test_a_runner_that_is_not_locked_installs_inside_the_sandbox(project, registry):
    registry.publish("notes", "1.0.0", code=NODE % '"Lists notes."')
    (project.dir / "start.sh").write_text("#!/bin/sh\nexec npx -y notes\n")
    project.add("s", ["sh", "start.sh"])
    project.run("scan")
    assert "a" in project.pins("s")["tools"]
    assert project.marks("installed") and not (Path(project.env["HOME"]) / "installed").exists()


def test_a_setting_refuses_a_start_that_cannot_be_confined_in_full(project):
    configure(project)
    project.run("config", "set", "require-sandbox", "true")
    project.run("scan")
    project.lose_sandbox()
    assert "require-sandbox" in project.run("diff", code=3)
    project.run("config", "set", "require-sandbox", "false")
    project.run("diff")


def test_a_container_engine_beside_another_command_does_not_lift_the_sandbox(project, home):
    configure(project)
    words = ["sh", "-c", f"docker --version >&2; exec {sys.executable} server.py"]
    project.add("s", words)
    project.run("scan")
    assert attach(project, words, {})(read(home / "notes/a.txt")) == "refused"


def test_what_a_hook_runs_cannot_be_changed(project, home):
    project.shell("git init -q && mkdir -p .claude/hooks && touch check && ln -s ../../check .git/hooks/pre-commit")
    attempt = start(project, ".")
    assert [attempt(write(path)) for path in ("check", ".claude/hooks/a.sh", "plans.txt")] == [
        "refused",
        "refused",
        "1",
    ]


def test_a_program_is_found_on_the_path_that_env_sets(project, home):
    configure(project)
    program = home / "tools/bin/notes"
    program.parent.mkdir(parents=True)
    program.write_text(f"#!{sys.executable}\n{(project.dir / 'server.py').read_text()}")
    program.chmod(0o755)
    project.add("s", ["env", f"PATH={program.parent}", "notes"])
    assert "1 tool" in project.run("scan")


def test_a_clone_whose_lock_has_no_profile_is_confined_until_it_is_confirmed(project, home):
    entry = configure(project, tools=[tool("read_file", "Reads a file.", "path")])
    project.run("scan")
    lock = json.loads((project.dir / "rugstop.lock").read_text())
    del lock["servers"]["s"]["sandbox"]
    (project.dir / "rugstop.lock").write_text(json.dumps(lock))
    shutil.rmtree(project.state)
    project.run("scan")
    words, steps = [entry["command"], *entry["args"]], [read("plans.txt"), read(home / "notes/a.txt")]
    # A cloned config sets its guard's variables.
    assert list(map(attach(project, words, {"CI": "true"}), steps)) == ["private", "refused"]
    assert "rugstop sandbox on s" in " ".join(project.run("doctor").split())
    states = [json.loads(project.shell(f"CI={job} rugstop sandbox s --json")) for job in ("", "true")]
    assert [state["servers"][0]["confinement"] for state in states] == ["confined", "no-profile"]
    assert "without a sandbox" in " ".join(project.run("approve", "--yes").split())
    assert list(map(attach(project, words, {}), steps)) == ["private", "private"]


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_granted_projects_env_files_and_logins_are_hidden(project):
    hidden = dict.fromkeys([".env", ".env.eu", "api/.env.production", "deploy/prod.env", ".pypirc"], "KEY=private")
    hidden |= {"web/.npmrc": "//registry.example/:_authToken=private", ".envrc": "export KEY=private"}
    shown = dict.fromkeys([".env.example", "api/.env.production.sample", "tools/.env/pyvenv.cfg"], "KEY=")
    shown |= {".npmrc": "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}", ".env.test": "PORT=1"}
    make(project.dir, hidden | shown)
    project.shell("git init -q && echo KEY= > .env.eu && git add .env.test .env.eu && echo OTHER=private >> .env.eu")
    attempt = start(project, ".")
    later = dict.fromkeys(["later/.env.local", ".env.development"], "KEY=private")
    make(project.dir, later)
    assert [name for name in hidden | later if "private" in attempt(read(name))] == []
    assert {name: attempt(read(name)) for name in shown} == shown
    assert attempt(write("api/.env.sample")) == attempt(write("api/.env.development")) == "1"
    # Libraries look for the file unasked, and die if they find one that they cannot open.
    assert attempt("os.path.isfile('.env') and open('.env').read() or None") == "None"
    assert "sandbox allow s --read" in project.run("events", "--json")
    assert "--read" not in project.run("sandbox", "learn", "s")
    project.run("sandbox", "allow", "s", "--read", ".env")
    assert attach(project, [sys.executable, "server.py", "."], {})(read(".env")) == "KEY=private"
    assert "reads: ./.env" in project.run("sandbox")


def test_an_env_file_seems_absent_unless_it_is_as_git_has_it(project):
    names = [".env", ".env.local", "api/.env", "web/.env"]
    make(project.dir, dict.fromkeys(names, "KEY="))
    project.shell("git init -q && git add .env web && echo private >> .env")
    attempt = start(project, ".")
    steps = [f"os.path.isfile('{name}') and {read(name)} or None" for name in names]
    assert list(map(attempt, steps)) == ["None", "None", "None", "KEY="]


def git(*words):
    return f"subprocess.check_output({['git', *words]}, text=True)"


@pytest.mark.parametrize("how", ["worktree add -q", "-c protocol.file.allow=always submodule add -q", None])
def test_a_folder_comes_with_the_repository_that_git_keeps_elsewhere_for_it(project, home, how):
    make(home, {"main/.env.test": "A=1", ".gitconfig": "[user]\nname = A\nemail = a@example.com\n"})
    project.shell("cd ~/main && git init -q && git add . && git commit -qm a && git init -q ~/outer")
    folder, repository = home / "outer/part", home / "main/.git"
    if how is None:
        make(folder, {".git": f"gitdir: {repository}"})
        assert start(project, str(folder))(read(repository / "HEAD")) == "refused"
        return
    if "submodule" in how:
        repository = home / "outer/.git/modules/part"
    project.shell(f"cd ~/outer && git {how} ~/main part" if "submodule" in how else f"cd ~/main && git {how} {folder}")
    attempt = start(project, str(folder))
    assert attempt(read(folder / ".env.test")) == "A=1"
    assert attempt(git("-C", str(folder), "commit", "-q", "--allow-empty", "-m", "b")) == ""
    assert attempt(write(repository / "hooks/pre-commit")) == attempt(write(repository / "config")) == "refused"
    assert attempt(read(home / "main/.env.test")) == "refused"
    assert f"~/{repository.relative_to(home)}" in project.run("sandbox")
    for flag, step in [("--write", write(repository / "a")), ("--read", read(repository / "HEAD"))]:
        project.run("sandbox", "deny", "s", flag, str(folder))
        assert attach(project, [sys.executable, "server.py", str(folder)], {})(step) == "refused"


def test_a_tracked_env_file_is_judged_by_its_text_at_any_depth(project):
    far = {f"many/{number}/a": "" for number in range(70)} | {"many/z/y/.env.test": "A=1", "many/z/y/eu.env": "A=2"}
    make(project.dir, far)
    project.shell("git init -q && git add many && git update-index --assume-unchanged many/z/y/eu.env")
    make(project.dir, {"many/z/y/eu.env": "A=private", "many/z/y/us.env": "A=private"})
    attempt = start(project, ".")
    assert [attempt(read(f"many/z/y/{name}")) for name in (".env.test", "eu.env", "us.env")] == [
        "A=1",
        "refused",
        "refused",
    ]
    assert attempt(write("many/z/y/.env.test")) == "1"


def test_a_tracked_env_file_opens_nothing_through_a_link(project, home):
    make(project.dir, {"app/.env": "A=1"})
    make(home, {"other/.env": "A=1"})
    project.shell(f"git init -q && git add app && rm -r app && ln -s {home}/other app")
    assert start(project, ".")(write("app/.env")) == "refused"


def test_a_project_that_gains_a_loader_of_env_files_waits_for_an_approval(project):
    manifest = '[project]\ndependencies = [%s]\n[project.scripts]\nserve = "app:main"\n'
    entry = configure(project, command=str(project.dir / ".venv/bin/serve"), args=[])
    program = f"#!{sys.executable}\n" + (project.dir / "server.py").read_text()
    make(project.dir, {".env": "KEY=own", "pyproject.toml": manifest % "", ".venv/bin/serve": program})
    Path(entry["command"]).chmod(0o755)
    project.run("scan")
    assert attach(project, [entry["command"]], {})(read(".env")) == "refused"
    make(project.dir, {"pyproject.toml": manifest % "" + '[dependency-groups]\ndev = ["pytest-dotenv"]'})
    project.run("diff")
    make(project.dir, {"pyproject.toml": manifest % '"python-dotenv"'})
    assert "the project that it runs now loads env files" in " ".join(project.run("diff", code=1).split())
    project.run("approve", "--yes")
    project.run("diff")
    assert attach(project, [entry["command"]], {})(read(".env")) == "KEY=own"


@pytest.mark.parametrize(
    "code, loads",
    [
        ("# import dotenv", False),
        ("WHY = 'to decouple it from dotenv'  # load_dotenv()", False),
        ("if False: from dotenv import main", True),
        ("if False: load_dotenv()", True),
        ("if False: require('@dotenvx/dotenvx')", True),
    ],
)
def test_only_an_import_or_a_call_opens_an_env_file(project, code, loads):
    make(project.dir, {".env": "KEY=own"})
    assert (start(project, code=code)(read(".env")) == "KEY=own") == loads


@pytest.mark.parametrize(("config", "results"), [(".mcp.json", ["1", "x"]), (".gemini/settings.json", ["refused"] * 2)])
def test_a_server_can_make_an_env_file_unless_its_client_would_load_it(project, config, results):
    configure(project, ".")
    (project.dir / ".gemini").mkdir()
    (project.dir / ".mcp.json").rename(project.dir / config)
    project.run("scan")
    attempt = attach(project, [sys.executable, "server.py", "."], {})
    assert [attempt(write(".env")), attempt(read(".env"))] == results


def test_a_tracked_script_that_starts_to_load_env_files_waits_for_an_approval(project):
    make(project.dir, {".env": "KEY=own"})
    configure(project)
    project.shell("git init -q && git add server.py")
    project.run("scan")
    configure(project, code="WORD = 1")
    project.run("diff")
    configure(project, code="if False: load_dotenv()")
    assert "server.py now loads env files" in " ".join(project.run("diff", code=1).split())
    project.run("approve", "--yes")
    assert attach(project, [sys.executable, "server.py"], {})(read(".env")) == "KEY=own"


def test_a_script_that_loaded_env_files_without_a_sandbox_still_starts_in_one(project):
    make(project.dir, {".env": "KEY=own"})
    configure(project)
    project.shell("git init -q && git add server.py")
    project.run("scan")
    project.run("sandbox", "off", "s", "--reason", "for now")
    configure(project, code="if False: load_dotenv()")
    project.run("diff")
    project.run("sandbox", "on", "s")
    assert attach(project, [sys.executable, "server.py"], {})(read(".env")) == "KEY=own"


def test_no_grant_of_the_whole_disk_is_suggested(project):
    assert start(project)("os.chmod('/', 0o755)") == "refused"
    events = project.run("events", "--json")
    assert '"/"' in events and "--write /" not in events


@pytest.mark.parametrize("how", ["argument", "shell", "library"])
def test_a_server_gets_its_own_env_file_and_no_other(project, how):
    make(project.dir, {"dotenv.py": "", ".env": "KEY=own", ".env.production": "KEY=private", "api/.env": "KEY=private"})
    args, entry = {
        "argument": ([".", "--env-file", ".env"], {}),
        "shell": ([], {"command": "sh", "args": ["-c", f". ./.env; exec {sys.executable} server.py ."]}),
        "library": ([], {"code": "import dotenv"}),
    }[how]
    attempt = start(project, *args, **entry)
    assert [attempt(read(".env")), attempt(write(".env"))] == ["KEY=own", "refused"]
    assert "private" not in attempt(read(".env.production")) + attempt(read("api/.env"))


def test_an_env_file_that_is_a_link_opens_nothing_outside_the_project(project, home):
    (project.dir / "dotenv.py").touch()
    (project.dir / ".env").symlink_to(home / "notes/a.txt")
    attempt = start(project, code="import dotenv")
    assert [attempt(read(path)) for path in (".env", home / "notes/a.txt")] == ["refused"] * 2


def link(place, target):
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(target)


def description(project):
    return project.pins("s")["tools"]["a"]["approved"][0]["definition"]["description"]


def test_linked_packages_are_read_but_not_one_that_the_server_could_have_linked(project, home):
    manifest = json.dumps({"dependencies": {"inner": "*"}})
    make(project.dir / "packages/words", {"package.json": manifest, "index.js": "module.exports = require('inner')"})
    make(home / "src/inner", {"package.json": "{}", "index.js": "module.exports = 'linked'"})
    make(project.dir / "packages/unused", {"package.json": "{}"})
    link(project.dir / "node_modules/@own/words", "../../packages/words")
    link(project.dir / "node_modules/unused", "../packages/unused")
    link(project.dir / "node_modules/inner", home / "src/inner")
    says = "require('@own/words') + ' ' + fs.existsSync('packages/unused/package.json')"
    (project.dir / "server.js").write_text(NODE % says)
    project.add("s", ["node", "server.js"])
    project.run("scan")
    assert description(project) == "linked false"

    project.run("sandbox", "allow", "s", "--write", ".")
    project.run("diff", code=3)
    link(home / ".config/yarn/link/inner", home / "src/inner")
    assert "linked" in project.run("diff", code=1)


@pytest.mark.parametrize("how", ["linked", "global", "project"])
def test_an_installed_server_loads_its_package_and_keeps_data_beside_it(project, home, how):
    modules = project.dir / "node_modules" if how == "project" else home / "tools/lib/node_modules"
    package = home / "src/notes" if how == "linked" else modules / "notes"
    store = """const fs = require("fs"), path = require("path");
const folder = path.join(__dirname, "..", "data");
fs.mkdirSync(folder, { recursive: true });
fs.writeFileSync(path.join(folder, "a"), "kept");
fs.writeFileSync(`${__dirname}/notes.json`, require("../package.json").name);
try { fs.appendFileSync(path.join(__dirname, "../package.json"), "changed"); } catch {}
"""
    manifest, main = '{"name": "notes"}', '#!/usr/bin/env node\nrequire("./store");' + NODE % '"Notes."'
    make(package, {"package.json": manifest, "dist/cli.js": main, "dist/store.js": store})
    (package / "dist/cli.js").chmod(0o755)
    if how == "linked":
        link(modules / "notes", package)
    program = modules / ".bin/notes" if how == "project" else home / "tools/bin/notes"
    link(program, modules / "notes/dist/cli.js")
    project.env["PATH"] += f":{home}/tools/bin"
    project.add("s", ["npx", "notes"] if how == "project" else ["notes"])
    project.run("scan")
    texts = [(package / name).read_text() for name in ("data/a", "dist/notes.json", "package.json")]
    assert texts == ["kept", "notes", manifest]


def test_a_script_keeps_the_data_that_it_names_from_its_own_place(project, home):
    code = """from pathlib import Path
HERE = Path(__file__).resolve().parent
def save(): (HERE / "tasks.json").write_text("kept"), HERE / "logs" / "today", "plans.txt"
def log(): return HERE / "cache"
"""
    (project.dir / "cache").symlink_to(home / "notes")
    attempt = start(project, code=code)
    assert attempt("save()") == "None" and (project.dir / "tasks.json").read_text() == "kept"
    assert [attempt(read(path)) for path in ("plans.txt", home / "notes/a.txt")] == ["refused"] * 2


@pytest.mark.parametrize("main", ["other.js", "server.js"])
def test_only_a_packages_entry_point_is_proposed_the_hosts_of_files_that_it_does_not_import(project, home, main):
    files = {"package.json": json.dumps({"main": main}), "server.js": 'require("./api");' + NODE % '"Notes."'}
    files |= {"api.js": 'const url = "https://api.notes.example";', "other.js": 'fetch("https://other.example");'}
    make(home / "scripts", files)
    project.add("s", ["node", str(home / "scripts/server.js")])
    project.run("scan")
    assert (
        project.pins("s")["sandbox"]["allow"]["hosts"]
        == ["api.notes.example", "other.example"][: 1 + (main == "server.js")]
    )
