"""How `scan` and `diff` grow with servers and with tools."""

import statistics
import sys
import tempfile
from pathlib import Path

from common import configure, serve, timed

RUNS = 5


def measure(folder: Path, command: str, expected: int) -> tuple[float, float]:
    """The median seconds and peak MiB of a command."""
    samples = []
    for _ in range(RUNS):
        if command == "scan":
            (folder / "rugstop.lock").unlink(missing_ok=True)
        samples.append(timed(folder, Path(tempfile.mkdtemp(dir=folder)), command, expected))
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
