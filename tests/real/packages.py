"""Packages of our own, and a registry for them on loopback."""

import base64
import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

START = ["node", str(Path(__file__).resolve().with_name("server.js")), "serve"]
# Servers with one tool, whose description is put in with `%`.
NODE = """
const fs = require("fs"), describe = () => (%s);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line), tools = [{ name: "a", description: describe(), inputSchema: {} }];
  const greeting = { protocolVersion: "2025-11-25", capabilities: { tools: {} } };
  if (id) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: method == "initialize" ? greeting : { tools } }));
});
"""
PYTHON = """
import json, sys
def main():
    for request in map(json.loads, sys.stdin):
        tools = [{"name": "a", "description": %r, "inputSchema": {}}]
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        result = {"tools": tools} if request["method"] == "tools/list" else result
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}

    def publish(self, name, version, comment="", dependencies=None, code=None, date="2026-01-01"):
        manifest = {"name": name, "version": version, "bin": {name: "cli.js"}, "dependencies": dependencies or {}}
        manifest["scripts"] = {"postinstall": "touch ~/installed"} if code else {}
        run = code or f"require('child_process').spawnSync('node', {json.dumps(START[1:])}, {{stdio: 'inherit'}})"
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
        tarball = f"/{name}-{version}.tgz"
        page = json.loads(self.files.get(f"/{name}", '{"versions": {}, "time": {}}'))
        page["versions"][version] = manifest | {"dist": {"tarball": self.url + tarball, "integrity": integrity}}
        page["time"][version] = f"{date}T00:00:00Z"
        self.files[f"/{name}"] = json.dumps(page | {"name": name, "dist-tags": {"latest": version}}).encode()
        self.files[tarball] = packed.getvalue()
        return integrity


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path in self.server.files else 404)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


def build_wheel(folder, version, comment="", code=None):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    info = f"notes_mcp-{version}.dist-info"
    files = {
        "notes_mcp.py": code or f"import os\ndef main(): os.execvp('node', {START!r})  # {comment}\n",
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
