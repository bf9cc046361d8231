"""How fast `audit` is, and how its memory grows. Run it after `cargo build --release`.

It makes up its tools, unless it is given a JSON Lines file whose rows each have a real `tool`.
"""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import BINARY

TOOLS, RUNS, GOAL = 10_000, 7, 20


def made_up(number: int) -> dict[str, object]:
    members = {f"field{n}": {"type": "string", "description": f"Field {n} of record {number}."} for n in range(4)}
    description = f"Looks up record {number} and returns its fields. To find an id, call list_records first."
    return {"name": "get_record", "description": description, "inputSchema": {"type": "object", "properties": members}}


def audit(path: Path) -> tuple[float, float]:
    """The seconds and the peak MiB."""
    start = time.perf_counter()
    timed = ["/usr/bin/time", "--quiet", "--format=%M", "--output=peak", BINARY, "audit", "--input", path.name]
    done = subprocess.run(timed, cwd=path.parent, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return time.perf_counter() - start, int((path.parent / "peak").read_text()) / 1024


def parse(path: Path) -> float:
    start = time.perf_counter()
    json.loads(path.read_bytes())
    return time.perf_counter() - start


def main(rows: list[str]) -> int:
    source = itertools.cycle(json.loads(row)["tool"] for row in rows) if rows else map(made_up, itertools.count())
    tools = [tool | {"name": f"{tool['name']}_{number}"} for number, tool in enumerate(itertools.islice(source, TOOLS))]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "tools.json"
        path.write_text(json.dumps({"tools": tools}))
        samples = [(audit(path)[0], parse(path)) for _ in range(RUNS)]
        audited, parsed = (statistics.median(column) for column in zip(*samples, strict=True))
        size = path.stat().st_size / 2**20
        print(f"{TOOLS} tools, {size:.1f} MiB: audit {audited:.3f} s, parse {parsed:.3f} s ({audited / parsed:.1f}x)")

        messages = [{"role": "user", "content": tool["description"]} for tool in tools]
        for copies in (10, 100):
            path.write_text(json.dumps([{"messages": messages}] * copies))
            took, peak = audit(path)
            print(f"a chat export of {path.stat().st_size / 2**20:.0f} MiB: {took:.1f} s, {peak:.0f} MiB")
    return int(audited / parsed > GOAL)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).read_text().rstrip().split("\n") if sys.argv[1:] else []))
