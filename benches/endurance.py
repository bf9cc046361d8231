"""A million calls through one guard, to a thousand addresses: its memory and descriptors must stay flat."""

import os
import sys
import tempfile
from pathlib import Path

from common import guarded, resident_mib, serve

CALLS, STEP = 1_000_000, 100_000


def main() -> int:
    samples = []
    with tempfile.TemporaryDirectory() as scratch:
        serve(Path(scratch), 1)
        with guarded(Path(scratch)) as guard:
            for number in range(1, CALLS + 1):
                call = {
                    "name": "tool0",
                    "arguments": {"field0": f"https://example.com/{number % 1000}", "field1": str(number)},
                }
                assert b"Found 2 notes" in guard.request("tools/call", call)
                if number % STEP == 0 or number == 1000:
                    samples.append((resident_mib(guard.process.pid), len(os.listdir(f"/proc/{guard.process.pid}/fd"))))
                    print(f"{number:>9} calls: {samples[-1][0]:.1f} MiB, {samples[-1][1]} descriptors", flush=True)
    (first_mib, first_open), (last_mib, last_open) = samples[0], samples[-1]
    return int(last_mib > 1.1 * first_mib or last_open > first_open + 2)


if __name__ == "__main__":
    sys.exit(main())
