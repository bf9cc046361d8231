"""Writes crates/rugstop/hot.ld: the functions that the guard of a local server runs, first those of every call.

It needs valgrind, `npm install` in tests/real, and a build with symbols:
cargo rustc --release -p rugstop --bin rugstop -- -C strip=none
"""

import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from common import BINARY, Guard, environment, serve, timed

ROOT = Path(__file__).resolve().parent.parent
SERVER = ROOT / "tests/real/node_modules/filesystem-new/dist/index.js"
CALLS = 3000
HEAD = """/* Written by benches/hot_code.py. The system loads code in large pieces, so unless what a guard runs
   lies together, nearly all of the binary becomes resident. A name that is missing or stale costs only memory. */
"""


def work(guard: Guard, calls: list[tuple[str, dict[str, str]]]) -> None:
    client = {"name": "editor", "version": "1"}
    guard.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
    guard.request("tools/list", {})
    for name, arguments in calls:
        assert b'"isError":true' not in guard.request("tools/call", {"name": name, "arguments": arguments})
    # The main thread looks at the lock.
    time.sleep(2)


def symbols_run(launch: list[str], calls: list[tuple[str, dict[str, str]]], is_wrapped: bool) -> Counter[str]:
    """With how often each was called."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, config, pipe = Path(scratch), Path(scratch) / ".mcp.json", subprocess.PIPE
        serve(folder, 2)
        config.write_text(json.dumps({"mcpServers": {"s": {"command": launch[0], "args": launch[1:]}}}))
        timed(folder, folder, "scan")
        words = ["run", "--name", "s", "--", *launch]
        if is_wrapped:
            timed(folder, folder, "wrap --yes")
            words = json.loads(config.read_text())["mcpServers"]["s"]["args"]
        flags = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", "--callgrind-out-file=profile"]
        words = ["valgrind", "-q", *flags, BINARY, *words]
        with subprocess.Popen(words, cwd=folder, env=environment(folder), stdin=pipe, stdout=pipe) as process:
            work(Guard(process), calls)
        counts: Counter[str] = Counter()
        for symbol, count in re.findall(r"fn=(_[ZR][\w$.]+).*\n(?:calls=(\d+))?", (folder / "profile").read_text()):
            counts[symbol] += int(count or 0)
        return counts


def pattern(symbol: str) -> str:
    """Without its hash, which differs between compilers, and cut short so that one line covers its neighbours."""
    symbol = re.sub(r"17h[0-9a-f]{16}E.*|\.\d+$", "", symbol)
    return re.sub(r"Cs\w+?_(?=\d)", "Cs*", symbol)[:100]


def widened(pattern: str) -> str:
    """Some crates are taken whole."""
    own = re.match(r"_ZN\d+(rugstop_(guard|inspect)|jiter|memchr|clap_lex|signal_hook|ring)", pattern)
    return own[0] if own else pattern


def group(patterns: set[str]) -> str:
    ordered = sorted(patterns)
    needed = [one for one, before in zip(ordered, ["\0", *ordered], strict=False) if not one.startswith(before)]
    return "    *(\n" + "".join(f"      .text.*{one}*\n" for one in needed) + "    )\n"


def main() -> None:
    text, path = 'The "plan" is at https://example.com/a?b=1.\n', {"path": "a.txt"}
    files = [("write_file", path | {"content": text * size}) for size in (5000, 1)]
    calls = [call for write in files for call in (write, ("read_text_file", path))]
    # The two servers' schemas are in different dialects.
    symbols = symbols_run(["node", str(SERVER), "."], calls, True)
    small = [("tool0", {"field0": text})] + [("tool0", {"field0": f"note {number}"}) for number in range(CALLS)]
    counts = symbols_run([BINARY, "example-server", "served.json"], small, False)
    # A call finds the processor's caches cold, so its code takes few pages.
    hottest = {pattern(symbol) for symbol, count in counts.items() if count >= CALLS}
    rest = {widened(pattern(symbol)) for symbol in [*symbols, *counts]} - hottest
    script = f"{HEAD}SECTIONS {{\n  .text.hot : {{\n{group(hottest)}{group(rest)}  }}\n}} INSERT AFTER .text;\n"
    (ROOT / "crates/rugstop/hot.ld").write_text(script)


if __name__ == "__main__":
    main()
