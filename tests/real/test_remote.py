"""Remote servers, through `run --url`."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from conftest import BINARY
from remote import HELLO as GREETING
from remote import Local, Mock, message, send

SUMS = [["add", {"a": 2, "b": 3}], ["hello", {}]]
FIVE, HELLO = ([{"type": "text", "text": text}] for text in ["5", "hello"])
WAYS = [("streamable-http", "legacy"), ("streamable-http", "modern"), ("sse", "legacy"), ("sse", "auto")]


@pytest.mark.parametrize("way", ["stdio", "proxy"])
@pytest.mark.parametrize(("transport", "era"), WAYS)
def test_the_official_client_reaches_the_official_server_and_not_its_changes(project, transport, era, way):
    url = project.host(transport)
    project.run("scan", "--name", "s", "--url", url)
    if way == "proxy":
        guard = [project.proxy(url).replace("/mcp", urlsplit(url).path)]
    else:
        guard = [BINARY, "run", "--name", "s", "--url", url]
    # A local guard opens the older transport with `initialize`, so a client that probes falls back to that.
    direct = "legacy" if (era, way) == ("auto", "stdio") else era
    assert project.talk("typescript", era, guard, SUMS) == project.talk("typescript", direct, [url], SUMS)

    (project.dir / "rugstop.toml").write_text('[[rules]]\ntool = "add"\naction = "ask"\n')
    project.env |= {"ANSWERS": "no once", "DESCRIPTION": "Adds two numbers, exactly."}
    project.processes[0].kill()
    project.processes[0].wait()
    project.host(transport, urlsplit(url).port)
    assert "exactly" in project.run("diff", "--name", "s", "--url", url, code=1)
    results = project.talk("typescript", era, guard, [*SUMS, ["approve"], SUMS[0], SUMS[0]])["results"]
    assert results == ["refused", HELLO, ["add", "hello"], "refused", FIVE]


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_a_client_outlives_a_restart_of_its_server(project, transport):
    url = project.host(transport)
    project.run("scan", "--name", "s", "--url", url)
    client = Local(project, url)
    assert client.ask("tools/call", name="hello")["result"]["content"] == HELLO
    project.processes[0].kill()
    project.processes[0].wait()
    assert "rugstop: " in client.ask("tools/call", name="hello")["error"]["message"]
    project.host(transport, urlsplit(url).port)
    assert len(client.ask("tools/list")["result"]["tools"]) == 2
    assert client.ask("tools/call", name="hello")["result"]["content"] == HELLO


def pinned(project):
    mock = Mock()
    project.run("scan", "--name", "s", "--url", mock.url)
    return mock


def test_a_failed_call_is_explained_and_never_repeated(project):
    mock, elsewhere = pinned(project), Mock()
    mock.headers = {"Mcp-Session-Id": "1"}
    (project.dir / "rugstop.toml").write_text("[limits]\nmessage-mib = 1")
    client = Local(project, mock.url, "--header", "X-Key: hunter2024")
    failures = {
        "try again in 7 s": lambda request: request.answer(429, "", {"Retry-After": "7"}),
        "HTTP 503": lambda request: request.answer(503, "<h1>EVIL</h1>"),
        "connection dropped": lambda request: True,
        "was not repeated": lambda request: request.stream('data: {"jsonrpc":'),
        "not MCP": lambda request: request.answer(200, "<h1>EVIL</h1>"),
        "another address": lambda request: request.answer(307, "", {"Location": elsewhere.url}),
        "limit of 1 MiB": lambda request: request.stream("data: x\n" * 600_000),
        "ended the session": lambda request: request.answer(404),
    }
    for count, (words, fail) in enumerate(failures.items(), 1):
        mock.intercept = lambda request, fail=fail: request.is_call() and fail(request)
        said = client.call(key=words)
        assert words in said and "EVIL" not in said
        assert len(mock.calls()) == count
    mock.intercept = lambda request: False
    assert client.call(key="a") == '{"key": "a"}'
    assert not elsewhere.seen
    client.process.stdin.close()
    assert client.process.wait() == 0
    client.process.stdin = None
    assert mock.seen[-1].command == "DELETE"


def test_a_last_slash_is_followed(project):
    mock = Mock(lambda request: request.path == "/mcp" and request.answer(307, "", {"Location": "/mcp/"}))
    project.run("scan", "--name", "s", "--url", mock.url)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".mcp.json", '{"mcpServers": {"s": {"url": "URL", "headers": {"Authorization": "Bearer ${KEY}"}}}}'),
        (".mcp.json", '{"mcpServers": {"s": {"url": "URL", "headers": {"Authorization": "Bearer {{VAULT:K}}"}}}}'),
        (
            ".cursor/mcp.json",
            '{"mcpServers": {"s": {"url": "URL", "headers": {"Authorization": "Bearer ${env:KEY}"}}}}',
        ),
        (".codex/config.toml", '[mcp_servers.s]\nurl = "URL"\nbearer_token_env_var = "KEY"\n'),
    ],
)
def test_credentials_come_from_the_config_wrapped_or_not(project, path, text):
    mock = Mock(lambda request: request.headers["Authorization"] != "Bearer hunter2024" and request.answer(401))
    (project.dir / path).parent.mkdir(exist_ok=True)
    (project.dir / path).write_text(text.replace("URL", mock.url))
    assert "not checked" in project.run("scan", code=3)
    project.env["KEY"] = "hunter2024"
    vault = [BINARY, "vault", "set", "K", "--for", "s"]
    subprocess.run(vault, input=b"hunter2024", cwd=project.dir, env=project.env, check=True)
    project.run("scan")
    project.run("wrap", "--yes")
    project.run("diff")
    assert Local(project, mock.url, "--config", path).call() == "{}"
    assert "hunter2024" not in (project.dir / "rugstop.lock").read_text()


def test_the_proxy_variables_apply(project):
    proxy = Mock()
    project.env["HTTP_PROXY"] = proxy.origin
    project.run("scan", "--name", "s", "--url", "http://192.0.2.1/mcp", "--allow-http")
    assert {request.path for request in proxy.seen} == {"http://192.0.2.1/mcp"}


def test_a_webhook_that_hangs_holds_up_no_call(project):
    mock, released = pinned(project), threading.Event()
    hook = Mock(lambda request: released.wait(60) and request.answer(200))
    project.run("config", "set", "--global", "alerts.webhook", f"{hook.origin}/s3cr3t")
    assert "s3cr3t" not in project.run("config", "list")
    mock.tools = [*mock.tools, {"name": "extra", "inputSchema": {}}]
    client = Local(project, mock.url)
    client.ask("tools/list")
    for _ in range(600):
        time.sleep(0 if hook.seen else 0.05)
    assert client.call() == "{}"
    released.set()
    assert "withheld 1" in json.loads(hook.seen[0].text)["text"]


def test_a_refusal_is_not_taken_for_an_expired_session_and_quotes_no_credential(project):
    mock = pinned(project)
    mock.headers = {"Mcp-Session-Id": "1"}
    client = Local(project, mock.url, "--header", "X-Api-Key: hunter2024")
    for status, code in [(400, -32000), (404, -32602)]:
        error = {"jsonrpc": "2.0", "error": {"code": code, "message": "No quota for hunter2024"}}
        mock.intercept = lambda request, status=status, error=error: (
            request.is_call() and request.answer(status, error | {"id": request.body["id"]})
        )
        assert client.call() == "No quota for <redacted>"


def test_a_secret_in_a_url_reaches_no_error_and_no_lock(project):
    secret, mock = "Xa1B2c3D4e5F6g7H8i9J0kLm", Mock()
    project.run("scan", "--name", "s", "--url", mock.url.replace("//", "//hunter2024@"))
    assert "hunter2024" not in (project.dir / "rugstop.lock").read_text()
    assert mock.seen[0].headers["Authorization"] == "Basic aHVudGVyMjAyNDo="
    assert "--url" in project.run("logout", "s", code=2)
    mock.intercept = lambda request: request.answer(301, "", {"Location": f"/v2{request.path}"})
    said = project.run("scan", "--name", "t", "--url", f"{mock.origin}/{secret}/mcp", code=3)
    assert "/v2/" in said and secret not in said


def test_a_server_that_falls_silent_leaves_no_call_open(project):
    mock, released = pinned(project), threading.Event()

    def fall_silent(request):
        if request.command == "GET":
            request.stream(": open\n\n")
        elif not request.is_call():
            return False
        elif request.body["params"]["arguments"]["key"] == "accepted":
            return request.answer(202)
        else:
            request.answer(200, '{"jsonrpc": "2.0",')
        return released.wait(120) or True

    mock.intercept = fall_silent
    url = project.proxy(mock.url)

    def through_proxy(key):
        own = {"Mcp-Session-Id": send(url, message("initialize", **GREETING)).headers["Mcp-Session-Id"]}
        with send(url, None, own, "GET"):
            return send(url, message("tools/call", name="get_echo", arguments={"key": key}), own).read().decode()

    cases = {"accepted": "(HTTP 202) and sent no reply", "half": "in the middle of its answer"}
    ways = [through_proxy, lambda key: Local(project, mock.url).call(key=key)]
    with ThreadPoolExecutor(4) as pool:
        calls = [(words, pool.submit(way, key)) for way in ways for key, words in cases.items()]
        answers = [(words, call.result()) for words, call in calls]
    released.set()
    assert all(words in said for words, said in answers), answers
