"""How quickly each limit refuses, and what ten times the size costs, under a cap of 2 GiB and 60 s of CPU."""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import guarded, serve, timed

Shape = Callable[[int, str], object]


def tool(members: dict[str, object], description: str = "Looks up a record.", name: str = "get") -> dict[str, object]:
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": members}}


def nested(levels: int, word: str) -> dict[str, object]:
    return {"inner": {"type": "object", "properties": nested(levels - 1, word)} if levels else {"description": word}}


# Each with a large size among real servers, and the tools for a size and a word that differs between old and new.
SHAPES: dict[str, tuple[int, Shape]] = {
    "tools": (300, lambda n, word: [tool({}, f"Gets {word} {k}.", f"get_{k}") for k in range(n)]),
    "renamed tools": (300, lambda n, word: [tool({}, f"Gets record {k}.", f"{word}_{k}") for k in range(n)]),
    "sentences": (400, lambda n, word: [tool({}, " ".join(f"Part {k} has {word}." for k in range(n)))]),
    "parameters": (300, lambda n, word: [tool({f"p{k}": {"description": f"The {word}."} for k in range(n)})]),
    "enum values": (1000, lambda n, word: [tool({"p": {"enum": [f"{word}{k}" for k in range(n)]}})]),
    "alternatives": (50, lambda n, word: [tool({"p": {"anyOf": [{"required": [f"{word}{k}"]} for k in range(n)]}})]),
    "levels": (6, lambda n, word: [tool(nested(n, word))]),
}
PAST_LIMITS: dict[str, Callable[[], str]] = {
    "10,000 items": lambda: json.dumps({"tools": [{"name": f"t{k}"} for k in range(100_000)]}),
    "128 levels": lambda: '{"tools":' + "[" * 1_000_000,
    "512 MiB in a file": lambda: " " * (600 << 20),
}


def compare(folder: Path, shape: Shape, size: int) -> tuple[float, float]:
    for word in ("old", "new"):
        (folder / word).write_text(json.dumps({"tools": shape(size, word)}))
    return min(timed(folder, folder, "diff --old old --new new", 1) for _ in range(3))


def calls(folder: Path) -> list[float]:
    """The seconds for an argument of 1, 10 and 100 MiB, the last of which is past the limit."""
    serve(folder, 1)
    seconds = []
    with guarded(folder) as guard:
        for mib in (1, 10, 100):
            call = {"name": "tool0", "arguments": {"field0": "Some words. " * ((mib << 20) // 12)}}
            start = time.perf_counter()
            assert (b"message-mib" in guard.request("tools/call", call)) == (mib == 100)
            seconds.append(time.perf_counter() - start)
    return seconds


def main() -> int:
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, (size, shape) in SHAPES.items():
            (usual, usual_mib), (large, large_mib) = compare(folder, shape, size), compare(folder, shape, 10 * size)
            print(f"{size} {name}: {usual:.3f} s, {usual_mib:.0f} MiB; ten times: {large:.3f} s, {large_mib:.0f} MiB")
            ratios += [large / usual, large_mib / usual_mib]
        for name, content in PAST_LIMITS.items():
            (folder / "new").write_text(content())
            took, peak = timed(folder, folder, "diff --old old --new new", 2)
            print(f"past {name}: refused in {took:.2f} s, {peak:.0f} MiB")
        usual, large, refused = calls(folder)
        print(f"an argument of 1 MiB: {usual:.3f} s; of 10 MiB: {large:.3f} s; past 64 MiB: refused in {refused:.2f} s")
    print(f"the worst ratio: {max(*ratios, large / usual):.1f}")
    return int(max(*ratios, large / usual) > 15)


if __name__ == "__main__":
    sys.exit(main())
