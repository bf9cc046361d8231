"""How merging reports grows, and how large and quick an export is."""

import json
import subprocess
import sys
import tempfile
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from common import BINARY, configure, environment, guarded, serve, timed, write_log

CALLS = 1000


class Collector(BaseHTTPRequestHandler):
    received = 0

    def do_POST(self) -> None:
        Collector.received += len(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def merging(folder: Path) -> bool:
    """Each machine has five servers of 20 tools. One in a hundred is shown a contract of its own."""
    serve(folder, 20)
    configure(folder, 5)
    subprocess.run([BINARY, "scan"], cwd=folder, env=environment(folder), capture_output=True)
    timed(folder, folder, "approve --yes")
    timed(folder, folder, "report --json --machine MACHINE --output report.json")
    report = (folder / "report.json").read_text()
    digest = json.loads(report)["servers"][0]["tools"][0]["digest"]
    print(f"a report of 100 tools: {len(report)} bytes, {len(zlib.compress(report.encode()))} compressed")
    (folder / "reports").mkdir()
    seconds = []
    for count in (1000, 10_000):
        for number in range(count):
            own = report if number % 100 else report.replace(digest, f"sha256:{number:064x}")
            (folder / f"reports/{number}.json").write_text(own.replace("MACHINE", f"laptop-{number}"))
        took, peak = min(timed(folder, folder, "report reports --json") for _ in range(3))
        print(f"{count:>6} reports: {took:.2f} s, {peak:.0f} MiB")
        seconds.append(took)
    return seconds[1] < 12 * seconds[0]


def exporting(folder: Path, url: str) -> None:
    serve(folder, 20)
    with guarded(folder) as guard:
        for number in range(CALLS):
            assert b'"result"' in guard.request("tools/call", {"name": "tool1", "arguments": {"field0": str(number)}})
    timed(folder, folder, f"events export --otlp {url}")
    [log], receipt = folder.glob("events/*.jsonl"), (folder / "receipts/receipts.jsonl").read_bytes().splitlines()[0]
    stored, packed = log.stat().st_size, len(zlib.compress(log.read_bytes()))
    print(
        f"a call: {stored // CALLS} bytes stored, {packed // CALLS} compressed, {Collector.received // CALLS} as OTLP"
    )
    print(f"a receipt: {len(receipt)} bytes stored")
    write_log(folder / "long", 1_000_000)
    took, peak = timed(folder, folder / "long", f"events export --otlp {url}")
    print(f"exporting a million events: {took:.1f} s, {peak:.0f} MiB")


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        exporting(Path(scratch), f"http://127.0.0.1:{collector.server_port}")
        collector.shutdown()
    with tempfile.TemporaryDirectory() as scratch:
        return int(not merging(Path(scratch)))


if __name__ == "__main__":
    sys.exit(main())
