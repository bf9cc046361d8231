"""The time and memory that receipts take for a long log. Run it after `cargo build --release`; it needs GNU `time`."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BINARY = os.environ.get("RUGSTOP_BIN", str(Path(__file__).resolve().parent.parent / "target/release/rugstop"))
COMMANDS = ("sign", "verify", "export", "verify dossier --pub keys/receipts.pub")


def write_log(path: Path, count: int) -> None:
    before: str | None = None
    with path.open("w") as file:
        for seq in range(1, count + 1):
            event = {
                "version": 1,
                "seq": seq,
                "time": "2026-01-01T00:00:00.000000Z",
                "session": path.stem,
                "client": "editor",
                "server": "notes",
                "mode": "enforce",
                "tool": "search_notes",
                "event": "call",
                "digest": "sha256:" + "a" * 64,
                "arguments_digest": "hmac-sha256:" + "b" * 64,
                "verdict": "allow",
                "prev_hash": before,
            }
            line = json.dumps(event, separators=(",", ":"))
            before = "sha256:" + hashlib.sha256(line.encode()).hexdigest()
            print(line, file=file)


def measure(state: Path, command: str) -> tuple[float, float]:
    """The seconds and the peak MiB."""
    timed = ["/usr/bin/time", "--format=%e %M", BINARY, "receipts", *command.split()]
    done = subprocess.run(timed, cwd=state, env=os.environ | {"RUGSTOP_HOME": "."}, capture_output=True, check=True)
    seconds, peak = done.stderr.split()[-2:]
    return float(seconds), int(peak) / 1024


def main() -> int:
    peaks = []
    for count in (10_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "events").mkdir()
            write_log(Path(scratch) / "events/20260101T000000Z-00000000.jsonl", count)
            figures = [measure(Path(scratch), command) for command in COMMANDS]
        for command, (seconds, peak) in zip(COMMANDS, figures, strict=True):
            print(f"{count:>9} events, {command}: {seconds:.2f} s, {peak:.1f} MiB")
        peaks.append(max(peak for _, peak in figures))
    return int(peaks[1] > 1.2 * peaks[0])


if __name__ == "__main__":
    sys.exit(main())
