"""A remote server that does what a test tells it to, and clients that show every detail."""

import http.client
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from conftest import BINARY

MODERN = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tester", "version": "1"}}
SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "x-mcp-header": "Key"}}}
ECHO = {"name": "get_echo", "description": "Echoes.", "inputSchema": SCHEMA}


class Request(BaseHTTPRequestHandler):
    def handle_any(self):
        self.text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.body = json.loads(self.text) if self.text.startswith("{") else {}
        self.server.seen.append(self)
        if not self.server.intercept(self):
            self.as_usual()

    do_GET = do_POST = do_DELETE = handle_any

    def as_usual(self):
        if "id" not in self.body:
            return self.answer(405 if self.command == "GET" else 202)
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "1"}}
        results = {
            "initialize": about | {"protocolVersion": "2025-11-25"},
            "tools/list": {"tools": self.server.tools},
            "tools/call": {"content": [{"type": "text", "text": json.dumps(self.body["params"].get("arguments"))}]},
        }
        return self.answer(200, self.result(results.get(self.body["method"], {})), self.server.headers)

    def result(self, result):
        return {"jsonrpc": "2.0", "id": self.body["id"], "result": result}

    def answer(self, status, body="", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body, indent=1)).encode())
        return True

    def stream(self, text):
        return self.answer(200, text, {"Content-Type": "text/event-stream"})

    def is_call(self):
        return self.body.get("method") == "tools/call"

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """`intercept` sees each request first, and returns true if it has dealt with it."""

    def __init__(self, intercept=lambda request: False):
        super().__init__(("127.0.0.1", 0), Request)
        self.intercept, self.seen, self.tools, self.headers, self.tls = intercept, [], [ECHO], {}, None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address

    @property
    def origin(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.server_port}"

    @property
    def url(self):
        return f"{self.origin}/mcp"

    def calls(self):
        return [request for request in self.seen if request.is_call()]


def message(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def send(url, body=None, headers=None, method="POST", tls=None):
    parts = urlsplit(url)
    options = {"context": tls} if tls else {}
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    connection = kind(parts.netloc, timeout=60, **options)
    headers = {"Content-Type": "application/json"} | (headers or {})
    connection.request(method, parts.path, body and json.dumps(body), headers)
    return connection.getresponse()


class Local:
    """A client of `run --url`."""

    def __init__(self, project, url, *flags):
        command = [BINARY, "run", "--name", "s", "--url", url, *flags]
        self.process = project.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ids = 0
        self.greeting = self.ask("initialize", **HELLO)
        self.write({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def write(self, body):
        print(json.dumps(body), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self.ids += 1
        self.write(message(method, self.ids, **params))
        return next(reply for reply in map(json.loads, self.process.stdout) if reply.get("id") == self.ids)

    def call(self, **arguments):
        """The result's text, or the error's."""
        reply = self.ask("tools/call", name="get_echo", arguments=arguments)
        return reply["error"]["message"] if "error" in reply else reply["result"]["content"][0]["text"]
