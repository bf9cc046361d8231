"""The reverse proxy beside nginx, and its memory with idle streams. Needs Linux, Node, nginx and wrk.

Every call has the same id and comes from one stateless client, so all share one guard and nearly all need an alias.
"""

import http.client
import json
import os
import re
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from common import BINARY

HERE = Path(__file__).resolve().parent
ROUNDS, SECONDS, CONNECTIONS, STREAMS = 5, 4, 64, 1000
META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
CALL = {"name": "get_order", "arguments": {"id": "42"}, "_meta": META}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
JSON = {"Content-Type": "application/json"}
NGINX = """daemon off; worker_processes auto; pid nginx.pid; events {}
http {
  access_log off; keepalive_requests 1000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream mcp { server 127.0.0.1:UPSTREAM; keepalive 128; keepalive_requests 1000000; }
  proxy_http_version 1.1; proxy_set_header Connection "";
  server { listen 127.0.0.1:OWN; location / { proxy_pass http://mcp; } }
}"""


def request(method: str, params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def start(stack: ExitStack, port: int, *command: str) -> int:
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return process.pid
        time.sleep(0.05)
    raise SystemExit(f"{command[0]} ended")


def exchange(port: int, method: str, body: str | None, headers: dict[str, str]) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, "/mcp", body, headers)
    response = connection.getresponse()
    assert response.status == 200
    # The response alone keeps the socket open.
    connection.sock = None
    return response


def calls_a_second(port: int) -> float:
    assert b"shipped" in exchange(port, "POST", request("tools/call", CALL), JSON).read()
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", "-s", "call.lua", f"http://127.0.0.1:{port}/mcp"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def stream_of_a_new_session(port: int) -> http.client.HTTPResponse:
    with exchange(port, "POST", request("initialize", HELLO), JSON) as greeting:
        session = {"Mcp-Session-Id": greeting.headers["Mcp-Session-Id"]}
    with exchange(port, "POST", request("tools/call", CALL | {"_meta": {}}), JSON | session) as reply:
        assert b"shipped" in reply.read()
    return exchange(port, "GET", None, session)


def main(stack: ExitStack) -> None:
    os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
    os.environ |= {"HOME": os.getcwd(), "RUGSTOP_HOME": f"{os.getcwd()}/state"}
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STREAMS + 500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    upstream, nginx, guard = (free_port() for _ in range(3))
    Path("nginx.conf").write_text(NGINX.replace("UPSTREAM", str(upstream)).replace("OWN", str(nginx)))
    script = f'wrk.method = "POST"\nwrk.body = [[{request("tools/call", CALL)}]]\n'
    Path("call.lua").write_text(script + 'wrk.headers["Content-Type"] = "application/json"\n')
    server = ["--name", "bench", "--url", f"http://127.0.0.1:{upstream}/mcp"]
    start(stack, upstream, "node", str(HERE.parent / "tests/real/cheapest.js"), str(upstream))
    start(stack, nginx, "nginx", "-p", os.getcwd(), "-e", "stderr", "-c", "nginx.conf")
    subprocess.run([BINARY, "scan", *server], check=True, capture_output=True)
    pid = start(stack, guard, BINARY, "run", *server, "--port", str(guard))

    rounds = [[calls_a_second(port) for port in (upstream, nginx, guard)] for _ in range(ROUNDS)]
    for name, rates in zip(["direct", "nginx", "rugstop"], zip(*rounds, strict=True), strict=True):
        print(f"{name:8} {statistics.median(rates):7.0f} calls a second")
    ratios = sorted(own / theirs for _, theirs, own in rounds)
    print(f"rugstop / nginx: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")

    for _ in range(STREAMS):
        stack.enter_context(stream_of_a_new_session(guard))
    kib = int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
    print(f"{STREAMS} sessions with an idle stream each: {kib / 1024:.0f} MiB")


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
