"""A project that has one of everything that rugstop stores."""

import json
import subprocess
from contextlib import suppress

from conftest import tool

TOOLS = [tool("read_note", "Reads a note.", "path"), tool("send_note", "Sends a note.", "to"), tool("find", "Finds.")]
SETTINGS = """canary-record = true

[[rules]]
tool = "send_note"
action = "ask"

[[budgets]]
tool = "read_note"
calls = 1000
per = "day"
"""
# Between them, these read every stored file.
READERS = ["list", "config list", "report", "events count", "calls", "vault list"]


def settle_in(project):
    project.serve("notes", TOOLS)
    project.serve("other", [tool("list_tags", "Lists tags.")])
    project.run("scan")
    (project.dir / "rugstop.toml").write_text(SETTINGS)
    project.shell(
        "ssh-keygen -q -t ed25519 -N '' -f ../key && printf first-value | rugstop vault set FIRST --for notes"
    )
    project.run("wrap", "--yes", "--name", "other")
    project.run("disable", "elsewhere")
    project.run("sign", "--key", "../key")
    project.run("manifest", "sign", "--key", "../key", "--name", "notes", "--output", "notes.json")
    project.serve("notes", [*TOOLS[:2], tool("find", "Finds notes.")])
    work(project)


def work(project, under=(), recipient="ada@example.com"):
    """Says which calls got their result before the guard ended, if it did. The guard writes all that a guard can."""
    passed = []
    with suppress(StopIteration, BrokenPipeError):
        guard = project.connect("notes", under)
        for name, arguments in [("read_note", {"path": "a"}), ("send_note", {"to": recipient}), ("read_note", {})]:
            passed.append(guard.can_call(name, **arguments))
    with suppress(BrokenPipeError):
        project.processes[-1].communicate()
    return passed


def logged(project, *flags):
    return [json.loads(line) for line in project.run("events", "--json", *flags).splitlines()]


def assert_sound(project):
    for command in [*READERS, "receipts verify"]:
        project.run(*command.split())
    if any(project.state.glob("traces/*.jsonl")):
        exported = attempt(project, "canary export --name notes")
        assert exported.returncode == 0 or "no call of notes is recorded" in exported.stderr


def attempt(project, line, under=()):
    """`line` may start with a value to pipe in."""
    value, _, command = line.rpartition(" | ")
    words = [*under, "rugstop", *command.split()]
    return subprocess.run(words, input=value, cwd=project.dir, env=project.env, capture_output=True, text=True)
