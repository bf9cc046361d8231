"""What the conformance suite leaves out: keeping, renewing and dropping tokens, and where they may go."""

import json
import subprocess
import urllib.error
import urllib.request
from urllib.parse import parse_qsl, urlsplit

import pytest
from conftest import BINARY
from remote import HELLO, Local, Mock, message, send


class Protected(Mock):
    """Its own authorization server, whose refresh tokens are good for one use."""

    def __init__(self):
        super().__init__(self.protect)
        self.issued, self.is_valid, self.issuer = 0, True, self.origin

    def protect(self, request):
        form = dict(parse_qsl(request.text))
        if "protected-resource" in request.path:
            return request.answer(200, {"resource": self.url, "authorization_servers": [self.issuer]})
        if "authorization-server" in request.path:
            endpoints = {
                f"{name}_endpoint": f"{self.origin}/{name}" for name in ["authorization", "token", "revocation"]
            }
            return request.answer(
                200, endpoints | {"issuer": self.origin, "code_challenge_methods_supported": ["S256"]}
            )
        if request.path == "/token" and form.get("refresh_token", f"refresh-{self.issued}") == f"refresh-{self.issued}":
            self.issued, self.is_valid = self.issued + 1, True
            return request.answer(200, {f"{kind}_token": f"{kind}-{self.issued}" for kind in ["access", "refresh"]})
        if request.path in ["/token", "/revocation"]:
            return request.answer(400 if request.path == "/token" else 200)
        is_known = self.is_valid and request.headers["Authorization"] == f"Bearer access-{self.issued}"
        return not is_known and request.answer(401)


def login(project, mock, *flags):
    command = [BINARY, "login", "s", "--no-browser", "--client-id", "me", *flags]
    process = project.start(command, stdout=subprocess.PIPE)
    query = dict(parse_qsl(urlsplit(process.stdout.readline().strip()).query))
    assert "another sign-in" in project.run(*command[1:], code=2)
    with pytest.raises(urllib.error.HTTPError):
        urllib.request.urlopen(f"{query['redirect_uri']}?code=forged&state=guessed")
    urllib.request.urlopen(f"{query['redirect_uri']}?code=1&state={query['state']}").read()
    assert process.wait() == 0 and query["resource"] == mock.url
    return query["redirect_uri"]


def configure(project, mock, **entry):
    (project.dir / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": {"type": "http", "url": mock.url} | entry}}))


def test_a_sign_in_is_shared_renewed_once_and_ended(project):
    mock = Protected()
    (project.dir / ".mcp.json").write_text(f'{{"mcpServers": {{"s": {{"url": "{mock.url}"}}}}}}')
    assert "sign-in needed; run `rugstop login s`" in project.run("scan", code=3)
    login(project, mock)
    project.run("scan")
    clients = [Local(project, mock.url) for _ in range(3)]
    assert [client.call() for client in clients] == ["{}"] * 3
    mock.is_valid = False
    assert [client.call() for client in clients] == ["{}"] * 3
    assert mock.issued == 2
    files = [path for path in project.dir.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if b"access-" in path.read_bytes() or b"refresh-" in path.read_bytes()]

    other = Mock()
    project.run("capture", "--name", "t", "--url", other.url)
    assert not any(request.headers["Authorization"] for request in other.seen)
    assert "revoked" in project.run("logout", "s")
    assert "rugstop login" in clients[0].call()
    login(project, mock)
    assert clients[0].call() == "{}"


def test_no_token_comes_back_and_an_open_proxy_lends_none(project):
    mock = Protected()
    configure(project, mock)
    proxy = project.proxy(mock.url)
    login(project, mock)
    project.run("scan")
    client = Local(project, mock.url)
    mock.is_valid = False
    said = client.call(key="access-1 refresh-1 access-2 refresh-2")
    assert said == json.dumps({"key": " ".join(["<redacted>"] * 4)})

    mock.seen.clear()
    assert "--token-file" in send(proxy, message("initialize", **HELLO)).read().decode()
    assert "--token-file" in project.run("run", "--name", "s", "--url", mock.url, "--port", "0", code=2)
    assert not mock.seen


def test_a_client_secret_stays_with_its_issuer(project):
    mock, other = Protected(), Protected()
    configure(project, mock, oauth={"clientId": "me", "clientSecret": "hunter2024"})
    login(project, mock)
    project.run("logout", "s")
    mock.issuer = other.origin
    assert f"belongs to {mock.origin}" in project.run("login", "s", "--no-browser", code=3)
    assert all(request.command == "GET" for request in other.seen)
    login(project, mock, "--issuer", other.origin)
    login(project, mock)


def test_the_redirect_is_the_one_that_the_entrys_client_registered(project):
    mock = Protected()
    configure(project, mock)
    port = urlsplit(login(project, mock)).port
    configure(project, mock, oauth={"clientId": "me", "callbackPort": port})
    assert login(project, mock) == f"http://localhost:{port}/callback"
    assert login(project, mock, "--callback-port", str(port)) == f"http://127.0.0.1:{port}/callback"
    configure(project, mock, oauth={"clientId": "me", "redirectUri": f"http://localhost:{port}"})
    assert login(project, mock) == f"http://localhost:{port}"
    configure(project, mock, oauth={"clientId": "me", "redirectUri": "https://app.example/callback"})
    assert "--callback-port" in project.run("login", "s", "--no-browser", code=3)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "0x7f.1"])
def test_a_public_server_cannot_point_the_sign_in_at_this_machine(project, host):
    # The proxy stands in for a server at a public address.
    inside = Mock()
    challenge = {"WWW-Authenticate": f'Bearer resource_metadata="http://{host}:{inside.server_port}/"'}
    project.env["HTTP_PROXY"] = Mock(lambda request: request.answer(401, "", challenge)).origin
    said = project.run("login", "s", "--url", "http://192.0.2.1/mcp", "--allow-http", "--no-browser", code=3)
    assert "a private address" in said and not inside.seen
