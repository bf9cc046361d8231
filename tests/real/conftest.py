"""A scratch project for the release binary, and the real servers that `.ci/run` installs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BINARY = os.environ.get("RUGSTOP_BIN", str(HERE.parent.parent / "target/release/rugstop"))
MODULES = HERE / "node_modules"
CLIENTS = {"typescript": ["node", str(HERE / "client.js")], "python": [sys.executable, str(HERE / "client.py")]}
SERVERS = {
    "typescript-modern": ["node", str(HERE / "server.js"), "reject"],
    "typescript": ["node", str(HERE / "server.js"), "serve"],
    "python": [sys.executable, str(HERE / "server.py")],
    "everything": ["node", str(MODULES / "@modelcontextprotocol/server-everything/dist/index.js")],
    "memory": ["node", str(MODULES / "@modelcontextprotocol/server-memory/dist/index.js")],
    "git": [sys.executable, "-m", "mcp_server_git"],
    "filesystem": ["node", "../installed/dist/index.js", "."],
}


class Project:
    def __init__(self, root):
        self.dir = root / "project"
        self.dir.mkdir()
        self.env = {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}", "HOME": str(root / "home")}

    def configure(self, name):
        command, *args = SERVERS[name]
        (self.dir / ".mcp.json").write_text(json.dumps({"mcpServers": {name: {"command": command, "args": args}}}))

    def install_filesystem(self, release):
        """An upgrade in place, as `npm update` does it: the command stays the same."""
        link = self.dir.parent / "installed"
        link.unlink(missing_ok=True)
        link.symlink_to(MODULES / f"filesystem-{release}")

    def run(self, *args, code=0):
        done = subprocess.run([BINARY, *args], cwd=self.dir, env=self.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def changed(self):
        findings = json.loads(self.run("diff", "--json", code=1))["findings"]
        return {finding["name"]: finding["grades"] for finding in findings if finding["kind"] == "drift"}

    def session(self, client, era, server, calls, guarded=True):
        guard = [BINARY, "run", "--name", server, "--"] if guarded else []
        return self.talk(client, era, [*guard, *SERVERS[server]], calls)

    def talk(self, client, era, launch, calls):
        """What an official client is shown, and what its calls return."""
        command = [*CLIENTS[client], era, json.dumps(calls), *launch]
        done = subprocess.run(command, cwd=self.dir, env=self.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def verdicts(self):
        events = map(json.loads, self.run("events", "--json").splitlines())
        return [event["verdict"] for event in events if "verdict" in event]

    def pins(self, name):
        return json.loads((self.dir / "rugstop.lock").read_text())["servers"][name]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
