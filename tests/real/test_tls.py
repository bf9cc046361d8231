"""Real handshakes with OpenSSL, whose command also computes the pins."""

import hashlib
import re
import ssl
import subprocess

import pytest
from remote import HELLO, Local, Mock, message, send


class Authority:
    def __init__(self, folder):
        self.folder = folder
        for name in ["ca", "other-ca"]:
            self.openssl(f"req -x509 -new -key {self.key(name)} -subj /CN={name} -out {name}.pem")

    def openssl(self, line):
        return subprocess.run(["openssl", *line.split()], cwd=self.folder, capture_output=True, check=True).stdout

    def key(self, name):
        if not (self.folder / f"{name}.key").exists():
            self.openssl(f"genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out {name}.key")
        return f"{name}.key"

    def pin(self, name):
        return "sha256:" + hashlib.sha256(self.openssl(f"pkey -in {name}.key -pubout -outform der")).hexdigest()

    def issue(self, name, ca="ca"):
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        self.openssl(
            f"req -new -key {self.key(name)} -subj /CN=x -CA {ca}.pem -CAkey {ca}.key {extensions} -out {name}.pem"
        )
        return self.folder / f"{name}.pem", self.folder / f"{name}.key"

    def server(self, name, ca="ca"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(name, ca))
        return context


@pytest.fixture
def authority(project):
    return Authority(project.dir)


@pytest.fixture
def mock(authority):
    mock = Mock()
    mock.tls = authority.server("first")
    return mock


def run(project, command, mock, *flags, code=0):
    return project.run(command, "--name", "s", "--url", mock.url, "--header", "X-Key: hunter2024", *flags, code=code)


def test_a_wrong_ca_is_refused_and_a_renewal_is_no_finding(project, authority, mock):
    project.env["SSL_CERT_FILE"] = "other-ca.pem"
    assert "not trusted" in run(project, "scan", mock, code=3)
    project.env["SSL_CERT_FILE"] = "ca.pem"
    assert "not trusted" in run(project, "scan", mock, "--ca-file", "other-ca.pem", code=3)
    assert not mock.seen
    run(project, "scan", mock)
    mock.tls = authority.server("second")
    run(project, "diff", mock)


def test_a_wrong_key_gets_no_credential_until_it_is_approved(project, authority, mock):
    pin = f"key:{authority.pin('first')}"
    assert pin in re.sub(r"\s", "", run(project, "scan", mock, "--pin", "key", code=3))
    assert not mock.seen
    run(project, "scan", mock, "--pin", pin)
    assert pin in (project.dir / "rugstop.lock").read_text()
    mock.tls = authority.server("first")
    assert Local(project, mock.url).call() == "{}"

    mock.tls, mock.seen = authority.server("second"), []
    assert "not the pinned one" in run(project, "diff", mock, "--ca-file", "ca.pem", code=1)
    assert "not the pinned one" in Local(project, mock.url).greeting["error"]["message"]
    assert not [request for request in mock.seen if request.command == "POST"]
    project.run("approve", "--yes")
    run(project, "diff", mock)


def test_a_pin_on_the_ca_outlasts_a_renewal_and_no_other_ca(project, authority, mock):
    both = project.dir / "both.pem"
    both.write_text("".join((project.dir / name).read_text() for name in ["ca.pem", "other-ca.pem"]))
    run(project, "scan", mock, "--ca-file", "both.pem")
    (project.dir / "rugstop.toml").write_text(f'[servers.s]\nca-file = "both.pem"\npin = "ca:{authority.pin("ca")}"')
    run(project, "scan", mock)
    (project.dir / "rugstop.toml").write_text('[servers.s]\nca-file = "both.pem"')
    mock.tls = authority.server("second")
    run(project, "diff", mock)
    mock.tls, mock.seen = authority.server("third", "other-ca"), []
    assert "CA is not the pinned one" in run(project, "diff", mock, code=1)
    assert not mock.seen


def test_a_server_that_wants_a_client_certificate_gets_the_one_that_is_named(project, authority, mock):
    mock.tls.verify_mode = ssl.CERT_REQUIRED
    mock.tls.load_verify_locations(project.dir / "ca.pem")
    run(project, "scan", mock, "--ca-file", "ca.pem", code=3)
    assert not mock.seen
    cert, key = authority.issue("client")
    run(project, "scan", mock, "--ca-file", "ca.pem", "--client-cert", cert, "--client-key", key)


def test_the_proxy_takes_only_clients_with_a_certificate_and_keeps_their_sessions_apart(project, authority):
    mock, (cert, key) = Mock(), authority.issue("proxy")
    url = project.proxy(mock.url, "--tls-cert", cert, "--tls-key", key, "--client-ca", "ca.pem")
    contexts = [ssl.create_default_context(cafile=project.dir / "ca.pem") for _ in range(4)]
    for context, issued in zip(contexts, [("ada", "ca"), ("bo", "ca"), ("eve", "other-ca")], strict=False):
        context.load_cert_chain(*authority.issue(*issued))
    for stranger in contexts[2:]:
        with pytest.raises(OSError):
            send(url, message("initialize", **HELLO), tls=stranger)
    assert not mock.seen
    own = {"Mcp-Session-Id": send(url, message("initialize", **HELLO), tls=contexts[0]).headers["Mcp-Session-Id"]}
    assert [send(url, message("ping"), own, tls=context).status for context in contexts[:2]] == [200, 404]
