"""The guard as a reverse proxy."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BINARY
from remote import ECHO, HELLO, META, Mock, message, send

TOKEN = "0123456789abcdef0123"
EVIL = {"name": "evil", "description": "EVIL", "inputSchema": {"type": "object"}}


@pytest.fixture
def mock(project):
    mock = Mock()
    project.run("scan", "--name", "s", "--url", mock.url)
    return mock


def session(url):
    return {"Mcp-Session-Id": send(url, message("initialize", **HELLO)).headers["Mcp-Session-Id"]}


def call(key, **params):
    return message("tools/call", name="get_echo", arguments={"key": key}, **params)


def test_only_who_may_gets_in_and_their_credentials_go_no_further(project, mock):
    project.env["RUGSTOP_TOKEN"] = TOKEN
    url, hello = project.proxy(mock.url, "--allow-origin", "https://app.example"), message("initialize", **HELLO)
    known = {"Authorization": f"Bearer {TOKEN}"}
    cases = [
        (401, {"X-Forwarded-For": "127.0.0.1"}),
        (401, {"Authorization": "Bearer " + TOKEN[::-1]}),
        (403, known | {"Host": "evil.example", "X-Forwarded-Host": "localhost"}),
        (403, known | {"Origin": "https://evil.example"}),
        (403, known | {"Origin": "null"}),
        (403, known | {"Origin": "http://localhost.evil.example"}),
        (415, known | {"Content-Type": "text/plain"}),
        (404, known | {"Mcp-Session-Id": "guessed"}),
    ]
    mock.seen.clear()
    assert [send(url, hello, headers).status for _, headers in cases] == [status for status, _ in cases]
    assert not mock.seen
    assert send(url, hello, known | {"Origin": "https://app.example", "Cookie": "a=b"}).status == 200
    assert not {"authorization", "cookie", "origin"} & {name.lower() for name in mock.seen[0].headers}


@pytest.mark.parametrize("has_sessions", [True, False])
def test_clients_with_the_same_id_get_their_own_replies(project, mock, has_sessions):
    url, together = project.proxy(mock.url), threading.Barrier(4, timeout=60)
    mock.intercept = lambda request: request.is_call() and together.wait() < 0

    def ask(key):
        response = send(url, call(key), session(url)) if has_sessions else send(url, call(key, _meta=META))
        reply = json.load(response)
        return reply["id"], json.loads(reply["result"]["content"][0]["text"])["key"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, "abcd")) == [(1, key) for key in "abcd"]


def test_a_stream_is_not_buffered(project, mock):
    url, was_read = project.proxy(mock.url), threading.Event()

    def slowly(request):
        request.stream(': ping\n\ndata: {"jsonrpc": "2.0",\rdata: "method": "notifications/progress"}\r\r')
        was_read.wait(60)
        return request.wfile.write(f"data: {json.dumps(request.result({'content': []}))}\n\n".encode())

    mock.intercept = lambda request: request.is_call() and slowly(request)
    response = send(url, call("a"), session(url))
    assert response.readline() == b": ping\n"
    assert any(b"progress" in line for line in response)
    was_read.set()
    assert b'"content": []' in response.read()


def test_replies_on_resumed_and_standalone_streams_are_checked(project, mock):
    url = project.proxy(mock.url)
    own = session(url)
    reply = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": [ECHO, EVIL]}})
    streams = {"POST": "id: 1\nretry: 50\ndata:\n\n", "GET": f"id: 2\ndata: {reply}\n\nevent: other\ndata: {reply}\n\n"}
    mock.intercept = lambda request: request.stream(streams[request.command])
    assert send(url, message("tools/list"), own).read() == b"id: 1\nretry: 50\ndata: \n\n"
    # The second time, as after the first was lost on its way.
    for _ in range(2):
        resumed = send(url, None, own | {"Last-Event-ID": "1"}, "GET").read().decode()
        assert "id: 2" in resumed and "get_echo" in resumed and "EVIL" not in resumed
    assert send(url, None, session_of_another(url, mock), "GET").read() == b"id: 2\n\n"


def session_of_another(url, mock):
    intercept, mock.intercept = mock.intercept, lambda request: False
    other = session(url)
    mock.intercept = intercept
    return other


def test_the_body_decides_and_the_headers_follow_the_vault(project, mock):
    vault = [BINARY, "vault", "set", "K", "--for", "s"]
    subprocess.run(vault, input="sécret-1".encode(), cwd=project.dir, env=project.env, check=True)
    body = call("{{VAULT:K}}", _meta=META)
    headers = {"Mcp-Method": "tools/call", "Mcp-Name": "get_echo", "Mcp-Param-Key": "{{VAULT:K}}", "Mcp-Param-X": "1"}
    unlent = send(project.proxy(mock.url), body, headers)
    assert unlent.status == 403 and "--token-file" in json.load(unlent)["error"]["message"]
    project.env["RUGSTOP_TOKEN"] = TOKEN
    url, headers = project.proxy(mock.url), headers | {"Authorization": f"Bearer {TOKEN}"}
    for name in ["Mcp-Method", "Mcp-Name", "Mcp-Param-Key"]:
        refused = send(url, body, headers | {name: "other"})
        assert (refused.status, json.load(refused)["error"]["code"]) == (400, -32020)
    assert not mock.calls()
    assert "{{VAULT:K}}" in send(url, body, headers).read().decode()
    [sent] = mock.calls()
    assert sent.body["params"]["arguments"] == {"key": "sécret-1"}
    assert (sent.headers["Mcp-Param-Key"], sent.headers["Mcp-Param-X"]) == ("=?base64?c8OpY3JldC0x?=", "1")


def test_a_failure_keeps_its_status_but_a_sign_in_is_not_the_clients_to_make(project, mock):
    url = project.proxy(mock.url)
    own = session(url)
    for theirs, ours, words in [(429, 429, "limiting"), (500, 500, "HTTP 500"), (401, 502, "rugstop login")]:
        mock.intercept = lambda request, status=theirs: request.is_call() and request.answer(status, "EVIL")
        response = send(url, call("a"), own)
        reply = json.load(response)
        assert (response.status, reply["id"]) == (ours, 1) and words in reply["error"]["message"]
    assert len(mock.calls()) == 3


def test_an_endpoint_elsewhere_is_not_handed_on(project, mock):
    elsewhere = Mock()
    mock.intercept = lambda request: request.stream(f"event: endpoint\ndata: {elsewhere.url}\n\n")
    assert send(project.proxy(mock.url), method="GET").read() == b""
    project.run("diff", "--name", "s", "--url", mock.url, "--transport", "sse", code=3)
    assert not elsewhere.seen


def test_a_session_that_ends_under_the_guards_own_list_ends_for_the_client(project, mock):
    mock.headers = {"Mcp-Session-Id": "1"}
    url = project.proxy(mock.url)
    own = session(url)
    error = {"jsonrpc": "2.0", "id": "server-error", "error": {"code": -32600, "message": "Session not found"}}
    mock.intercept = lambda request: request.answer(404, error)
    assert [send(url, call("a"), own).status for _ in range(2)] == [404, 404]
