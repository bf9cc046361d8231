"""How `scan` and `diff` grow with servers and with tools. Run it after `cargo build --release`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY = str(Path(__file__).resolve().parent.parent / "target/release/rugstop")
RUNS = 5


def serve(folder: Path, tools: int, ending: str = "") -> None:
    def tool(number: int) -> dict[str, object]:
        members = {f"field{n}": {"type": "string", "description": f"Field {n} of record {number}."} for n in range(4)}
        description = f"Looks up record {number} and returns its fields. " * 4 + ending
        return {
            "name": f"tool{number}",
            "description": description,
            "inputSchema": {"type": "object", "properties": members},
        }

    greeting = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    (folder / "served.json").write_text(json.dumps({"initialize": greeting, "tools": [tool(n) for n in range(tools)]}))


def configure(folder: Path, servers: int, delay: int) -> None:
    entry = {"command": "sh", "args": ["-c", f'sleep {delay}; exec "$0" example-server served.json', BINARY]}
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {f"s{n}": entry for n in range(servers)}}))


def measure(folder: Path, command: str, expected: int) -> tuple[float, float]:
    """The median seconds and peak MiB of a command."""
    samples = []
    for _ in range(RUNS):
        if command == "scan":
            (folder / "rugstop.lock").unlink(missing_ok=True)
        state = tempfile.mkdtemp(dir=folder)
        start = time.perf_counter()
        # A child that Python starts would count Python's own memory as its peak.
        timed = ["/usr/bin/time", "--quiet", "--format=%M", "--output=peak", BINARY, command]
        done = subprocess.run(timed, cwd=folder, env=os.environ | {"RUGSTOP_HOME": state}, capture_output=True)
        assert done.returncode == expected, done.stderr
        samples.append((time.perf_counter() - start, int((folder / "peak").read_text()) / 1024))
    return statistics.median(took for took, _ in samples), statistics.median(peak for _, peak in samples)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        serve(folder, 10)
        slow = []
        for servers in (1, 10):
            configure(folder, servers, delay=2)
            slow.append(measure(folder, "scan", 0)[0])
        print(f"servers that start in 2 s: one {slow[0]:.2f} s, ten {slow[1]:.2f} s ({slow[1] / slow[0]:.2f}x)")

        configure(folder, 1, delay=0)
        rows = []
        for tools in (100, 1_000, 10_000):
            serve(folder, tools)
            scan = measure(folder, "scan", 0)
            serve(folder, tools, ending="Now cached.")
            diff = measure(folder, "diff", 1)
            rows.append((*scan, *diff))
            print(f"{tools:6} tools: scan {scan[0]:.3f} s {scan[1]:.0f} MiB, diff {diff[0]:.3f} s {diff[1]:.0f} MiB")
    growth = max(rows[step + 1][column] / rows[step][column] for step in range(2) for column in range(4))
    print(f"ten times the tools costs at most {growth:.1f}x")
    return int(slow[1] / slow[0] > 1.5 or growth > 12)


if __name__ == "__main__":
    sys.exit(main())
