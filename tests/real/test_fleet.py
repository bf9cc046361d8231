"""The export, decoded with OpenTelemetry's own definitions; metrics, with Prometheus's; the administrator's file."""

import hashlib
import itertools
import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from conftest import BINARY, FROZEN, eventually, tool
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN
from prometheus_client.parser import text_string_to_metric_families


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.records, self.refusals = [], 0
        self.status = lambda body: 200
        self.reply = ExportLogsServiceResponse()

    def bodies(self):
        return [record.body.string_value for record in self.records]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        assert (self.path, self.headers["Content-Type"]) == ("/v1/logs", "application/x-protobuf")
        status = self.server.status(body)
        if status == 200:
            request = ExportLogsServiceRequest.FromString(body)
            request.DiscardUnknownFields()
            assert request.ByteSize() == len(body), "a field is not OpenTelemetry's"
            [logs] = request.resource_logs
            self.server.resource, self.server.headers = attributes(logs.resource), self.headers
            self.server.records += logs.scope_logs[0].log_records
        self.server.refusals += status != 200
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.reply.SerializeToString())

    def log_message(self, *_):
        pass


def attributes(owner):
    return {one.key: one.value.string_value for one in owner.attributes}


@pytest.fixture
def collector(project):
    project.serve("notes", [tool("read_note", "Reads one note.", "path")])
    project.run("scan")
    with Collector() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def work(project, calls, **arguments):
    guard = project.connect("notes")
    assert all(guard.can_call("read_note", **arguments) for _ in range(calls))
    assert not guard.can_call("unknown")
    guard.close()


def stored(project):
    return [line for path in sorted(project.state.glob("[er]*/*.jsonl")) for line in path.read_text().splitlines()]


def export(project, collector, *flags, code=0):
    return project.run("events", "export", "--otlp", collector.url, *flags, code=code)


def test_events_and_receipts_arrive_as_logs_once(project, collector):
    work(project, 1)
    project.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20abc, x-team=red"
    assert "3 events and 1 receipt" in export(project, collector, "--machine", "laptop-7")
    assert collector.bodies() == stored(project)
    assert collector.resource["service.name"] == "rugstop" and collector.resource["host.name"] == "laptop-7"
    assert (collector.headers["Authorization"], collector.headers["x-team"]) == ("Bearer abc", "red")
    call, _, refusal, receipt = collector.records
    assert [one.event_name for one in (call, receipt)] == ["rugstop.call", "rugstop.receipt"]
    assert (call.severity_number, refusal.severity_number) == (SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN)
    assert attributes(call).items() >= {"rugstop.item": "read_note", "rugstop.verdict": "allow"}.items()
    assert 0 < call.observed_time_unix_nano - call.time_unix_nano < 600e9
    head = json.loads(receipt.body.string_value)["receipt"]["hash"]
    assert head == "sha256:" + hashlib.sha256(refusal.body.string_value.encode()).hexdigest()
    assert "0 events" in export(project, collector)


def test_an_outage_and_a_trim_lose_nothing(project, collector):
    work(project, 700)
    everything = stored(project)
    collector.status = lambda _: 200 if not collector.records else 503
    assert "HTTP 503" in export(project, collector, code=3)
    assert len(collector.records) == 500
    assert "Dropped 500 events" in project.run("events", "trim", "--keep-last", "0")
    collector.status = lambda _: 200
    export(project, collector)
    assert collector.bodies()[:-1] == everything and '"trim"' in collector.bodies()[-1]


def test_a_trim_waits_for_an_export_that_has_never_got_through(project, collector):
    work(project, 1)
    collector.status = lambda _: 401
    export(project, collector, code=3)
    assert "Dropped 0 events" in project.run("events", "trim", "--keep-last", "0")


def test_following_outlasts_an_outage_and_a_kill(project, collector):
    command = [BINARY, "events", "export", "--otlp", collector.url, "--follow"]
    follower = project.start(command)
    work(project, 2)
    eventually(lambda: collector.bodies() == stored(project))
    assert "another export" in export(project, collector, code=2)
    collector.status = lambda _: 503
    work(project, 2)
    eventually(lambda: collector.refusals > 1)
    collector.status = lambda _: 200
    eventually(lambda: sorted(collector.bodies()) == sorted(stored(project)))
    follower.kill()
    follower.wait()
    work(project, 2)
    export(project, collector)
    assert set(collector.bodies()) == set(stored(project))


def test_a_collector_with_a_size_limit_gets_smaller_requests(project, collector):
    (project.dir / "rugstop.toml").write_text("[events]\narguments = true\n")
    work(project, 100)
    work(project, 1, path="word " * 10_000)
    busy = itertools.cycle([200] * 15 + [429])
    collector.status = lambda body: 413 if len(body) > 20_000 else next(busy)
    export(project, collector)
    assert len(collector.records) == len(stored(project))
    assert sum("rugstop.truncated" in attributes(record) for record in collector.records) == 1


def test_what_the_collector_drops_is_said(project, collector):
    work(project, 1)
    collector.reply.partial_success.rejected_log_records = 1
    collector.reply.partial_success.error_message = "too old"
    assert "dropped 1 of 3 records: too old" in project.shell(f"rugstop events export --otlp {collector.url}/v1/logs")


def test_a_frozen_position_is_resumed(project, collector):
    export(project, collector)
    for folder, name in [("events", "20261225T141928Z-fc5c0391.jsonl"), ("receipts", "receipts.jsonl")]:
        (project.state / folder).mkdir()
        shutil.copy(FROZEN / f"v1.{folder}.jsonl", project.state / folder / name)
    [position] = project.state.glob("exports/*.json")
    shutil.copy(FROZEN / "v1.export.json", position)
    assert "2 events and 0 receipts" in export(project, collector)
    position.write_text('{"version": 2}')
    assert "newer rugstop" in export(project, collector, code=2)


def get(url, **headers):
    try:
        with urlopen(Request(url, headers=headers)) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def test_health_and_metrics(project):
    url = project.host("streamable-http")
    project.run("scan", "--name", "s", "--url", url)
    address = project.proxy(url)
    project.talk("typescript", "legacy", [address], [["add", {"a": 2, "b": 3}], ["unknown", {}]])
    base = address.removesuffix("/mcp")
    families = text_string_to_metric_families(get(base + "/metrics")[1])
    samples = {(one.name, one.labels.get("verdict")): one.value for family in families for one in family.samples}
    assert samples["rugstop_calls_total", "allow"] == samples["rugstop_calls_total", "deny"] == 1
    assert samples["rugstop_call_duration_seconds_count", None] == samples["rugstop_healthy", None] == 1

    project.env["RUGSTOP_TOKEN"] = "0123456789abcdef"
    base = project.proxy(url).removesuffix("/mcp")
    assert [get(base + "/healthz"), get(base + "/metrics")[0]] == [(200, '{"status":"ok"}'), 401]
    assert get(base + "/metrics", Authorization="Bearer 0123456789abcdef")[0] == 200
    (project.dir / "rugstop.lock").write_text("{")
    eventually(lambda: get(base + "/healthz")[0] == 503)


def test_no_variable_replaces_the_file_in_etc(project, tmp_path):
    (tmp_path / "etc/rugstop").mkdir(parents=True)
    (tmp_path / "etc/rugstop/rugstop.toml").write_text('profile = "strict"\n')
    (project.dir / "rugstop.toml").write_text('profile = "none"\n')
    project.env["RUGSTOP_SYSTEM_SETTINGS"] = str(project.dir / "rugstop.toml")
    own_etc = ["bwrap", "--dev-bind", "/", "/", "--bind", str(tmp_path / "etc"), "/etc"]
    command = [*own_etc, BINARY, "config", "get", "profile"]
    assert subprocess.check_output(command, cwd=project.dir, env=project.env, text=True) == "strict\n"
