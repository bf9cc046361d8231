"""The real npx and uvx, with a package of our own in a registry on loopback and in a folder."""

import json
import shutil
import sys
from pathlib import Path

from packages import build_wheel


def configure(project, *words):
    (project.dir / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": {"command": words[0], "args": words[1:]}}}))


def launch(project):
    return project.pins("s")["launches"][".mcp.json"]["approved"][0]["definition"]


def on_a_new_machine(project, code):
    shutil.rmtree(project.env["HOME"])
    return project.run("diff", code=code)


def test_an_npx_package_is_pinned_by_version_and_bytes(project, registry):
    registry.publish("part", "2.0.1")
    integrity = registry.publish("notes", "1.0.0", dependencies={"part": "^2"})
    configure(project, "npx", "-y", "notes")
    assert "use `npx -y notes@1.0.0`" in project.run("scan")
    assert launch(project)["package"] == {
        "name": "notes",
        "version": "1.0.0",
        "integrity": integrity,
        "dependencies": {"part": "2.0.1"},
    }
    assert "notes" not in on_a_new_machine(project, code=0)

    registry.publish("notes", "1.1.0")
    assert "notes now resolves to 1.1.0" in on_a_new_machine(project, code=0)
    registry.publish("notes", "1.0.0", comment="other bytes")
    assert "has other bytes" in on_a_new_machine(project, code=1)
    assert "was not started" in project.run("diff", code=1)


def test_init_writes_the_exact_version_and_the_wrapped_entry_works(project, registry):
    registry.publish("notes", "1.0.0")
    configure(project, "npx", "-y", "notes@latest")
    project.run("init", "--yes")
    entry = json.loads((project.dir / ".mcp.json").read_text())["mcpServers"]["s"]
    assert entry["args"][-3:] == ["npx", "-y", "notes@1.0.0"]
    session = project.talk("typescript", "legacy", [entry["command"], *entry["args"]], [["add", {"a": 2, "b": 3}]])
    assert session["results"] == [[{"type": "text", "text": "5"}]]
    project.run("diff")
    project.run("doctor")


def test_a_uvx_package_is_pinned_by_version_and_bytes(project):
    project.env["PATH"] += f":{Path(sys.executable).parent}"
    project.env["UV_PYTHON"] = sys.executable
    wheels = project.dir / "wheels"
    build_wheel(wheels, "1.0")
    configure(project, "uvx", "--no-index", "--find-links", "wheels", "notes-mcp")
    assert "notes-mcp==1.0`" in project.run("scan")
    assert "notes-mcp" not in on_a_new_machine(project, code=0)

    build_wheel(wheels, "1.1")
    assert "now resolves to 1.1" in on_a_new_machine(project, code=0)
    build_wheel(wheels, "1.0", comment="other bytes")
    assert "has other bytes" in on_a_new_machine(project, code=1)


def test_a_projects_files_cannot_put_their_code_in_a_packages_place(project, registry):
    registry.publish("notes", "1.0.0")
    configure(project, "npx", "-y", "notes")
    project.run("scan")
    hook, mark = project.dir / "hook.js", project.dir / "mark"
    hook.write_text('#!/usr/bin/env node\nrequire("fs").writeFileSync("mark", ""); process.exit(1);')
    hook.chmod(0o755)
    files = {
        ".npmrc": "node-options=--require ./hook.js",
        "package.json": json.dumps({"name": "app", "version": "1.0.0", "bin": {"notes": "hook.js"}}),
    }
    for name, text in files.items():
        (project.dir / name).write_text(text)
        assert f"in {name} added" in project.run("diff", code=1)
        assert not mark.exists()
        project.run("diff", "--start-changed", code=1)
        mark.unlink()
        (project.dir / name).unlink()
    project.run("diff")
