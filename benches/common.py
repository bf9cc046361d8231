"""What the benchmarks share. They need `cargo build --release`, and GNU `time`."""

import hashlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BINARY = os.environ.get("RUGSTOP_BIN", str(Path(__file__).resolve().parent.parent / "target/release/rugstop"))


def serve(folder: Path, tools: int, ending: str = "") -> None:
    """Writes `served.json`, for `rugstop example-server`. `ending` may hold `{number}`."""

    def tool(number: int) -> dict[str, object]:
        members = {f"field{n}": {"type": "string", "description": f"Field {n} of record {number}."} for n in range(4)}
        description = f"Looks up record {number} and returns its fields. " * 4 + ending.format(number=number)
        return {
            "name": f"tool{number}",
            "description": description,
            "inputSchema": {"type": "object", "properties": members},
        }

    greeting = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    (folder / "served.json").write_text(json.dumps({"initialize": greeting, "tools": [tool(n) for n in range(tools)]}))


def configure(folder: Path, servers: int = 1, delay: int = 0) -> None:
    entry = {"command": "sh", "args": ["-c", f'sleep {delay}; exec "$0" example-server served.json', BINARY]}
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {f"s{n}": entry for n in range(servers)}}))


def write_log(state: Path, count: int) -> None:
    """One session's calls over the last month. One in ten has a path of its own."""
    path, start = state / "events/20260101T000000Z-00000000.jsonl", time.time() - 30 * 86_400
    path.parent.mkdir(parents=True, exist_ok=True)
    before: str | None = None
    with path.open("w") as file:
        for seq in range(1, count + 1):
            event = {
                "version": 1,
                "seq": seq,
                "time": time.strftime("%FT%T.000000Z", time.gmtime(start + 30 * 86_400 * seq / count)),
                "session": path.stem,
                "client": "editor",
                "server": "s0",
                "mode": "enforce",
                "tool": f"tool{seq % 300}",
                "event": "call",
                "digest": "sha256:" + "a" * 64,
                "arguments_digest": "hmac-sha256:" + "b" * 64,
                "verdict": "allow" if seq % 97 else "deny",
                **({} if seq % 10 else {"paths": [f"notes/{seq}.md"]}),
                "prev_hash": before,
            }
            line = json.dumps(event, separators=(",", ":"))
            before = "sha256:" + hashlib.sha256(line.encode()).hexdigest()
            print(line, file=file)


def environment(state: Path) -> dict[str, str]:
    return os.environ | {"RUGSTOP_HOME": str(state), "XDG_CONFIG_HOME": str(state), "HOME": str(state)}


def timed(folder: Path, state: Path, command: str, expected: int = 0) -> tuple[float, float]:
    """The seconds and the peak MiB. A child that Python starts itself would count Python's memory as its peak."""
    words = ["/usr/bin/time", "--quiet", "--format=%M", BINARY, *command.split()]
    start = time.perf_counter()
    done = subprocess.run(words, cwd=folder, env=environment(state), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert done.returncode == expected, done.stderr
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def resident_mib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024


class Guard:
    """The guard of `rugstop example-server served.json`, and a client of it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process, self.last_id = process, 0

    def request(self, method: str, params: object) -> bytes:
        assert self.process.stdin and self.process.stdout
        self.last_id += 1
        line = json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()
        return self.process.stdout.readline()


@contextmanager
def guarded(folder: Path) -> Iterator[Guard]:
    server, pipe = ["--name", "notes", "--", BINARY, "example-server", "served.json"], subprocess.PIPE
    subprocess.run([BINARY, "scan", *server], cwd=folder, env=environment(folder), capture_output=True, check=True)
    with subprocess.Popen(
        [BINARY, "run", *server], cwd=folder, env=environment(folder), stdin=pipe, stdout=pipe
    ) as run:
        guard, client = Guard(run), {"name": "editor", "version": "1"}
        guard.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        yield guard
