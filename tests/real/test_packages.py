"""The real npx and uvx, with a package of our own in a registry on loopback and in a folder."""

import base64
import hashlib
import io
import json
import shutil
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import SERVERS

START = SERVERS["typescript"]


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}

    def publish(self, name, version, comment="", dependencies=None):
        manifest = {"name": name, "version": version, "bin": {name: "cli.js"}, "dependencies": dependencies or {}}
        run = f"require('child_process').spawnSync('node', {json.dumps(START[1:])}, {{stdio: 'inherit'}})"
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            for path, text in {
                "package.json": json.dumps(manifest),
                "cli.js": f"#!/usr/bin/env node\n{run}//{comment}",
            }.items():
                info = tarfile.TarInfo(f"package/{path}")
                info.size, info.mode = len(text), 0o755
                tar.addfile(info, io.BytesIO(text.encode()))
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        versions = {version: manifest | {"dist": {"tarball": f"{self.url}/{name}.tgz", "integrity": integrity}}}
        self.files[f"/{name}"] = json.dumps(
            {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        ).encode()
        self.files[f"/{name}.tgz"] = packed.getvalue()
        return integrity


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in self.server.files else 404)
        self.end_headers()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(project):
    with Registry() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.env |= {
            "npm_config_registry": server.url,
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
        }
        yield server
        server.shutdown()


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


def build_wheel(folder, version, comment=""):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    info = f"notes_mcp-{version}.dist-info"
    files = {
        "notes_mcp.py": f"import os\ndef main(): os.execvp('node', {START!r})  # {comment}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: notes-mcp\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\nnotes-mcp = notes_mcp:main\n",
    }
    record = ""
    with zipfile.ZipFile(folder / f"notes_mcp-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(text)}\n"
        wheel.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")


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
