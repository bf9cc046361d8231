"""The time and memory that receipts take for a long log."""

import sys
import tempfile
from pathlib import Path

from common import timed, write_log

COMMANDS = ("sign", "verify", "export", "verify dossier --pub keys/receipts.pub")


def main() -> int:
    peaks = []
    for count in (10_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            state = Path(scratch)
            write_log(state, count)
            figures = [timed(state, state, f"receipts {command}") for command in COMMANDS]
        for command, (seconds, peak) in zip(COMMANDS, figures, strict=True):
            print(f"{count:>9} events, {command}: {seconds:.2f} s, {peak:.1f} MiB")
        peaks.append(max(peak for _, peak in figures))
    return int(peaks[1] > 1.2 * peaks[0])


if __name__ == "__main__":
    sys.exit(main())
