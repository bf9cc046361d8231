"""What is shipped beside the program: the packages' manifests, completions and man pages."""

import json

import tomllib
from conftest import BINARY, ROOT

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def test_every_package_names_one_version_and_one_server(project):
    server, npm = (json.loads((ROOT / name).read_text()) for name in ("server.json", "packaging/npm/package.json"))
    assert {one["version"] for one in [server, npm, *server["packages"]]} == {VERSION}
    assert (
        npm["mcpName"] == server["name"]
        and f"mcp-name: {server['name']} " in (ROOT / "packaging/README.md").read_text()
    )
    [arguments] = {tuple(word["value"] for word in one["packageArguments"]) for one in server["packages"]}
    assert "2 tools" in project.run("scan", "--name", "own", "--", BINARY, *arguments)


def test_completions_and_man_pages(project):
    complete = "COMP_WORDS=(rugstop diff --for); COMP_CWORD=2; _rugstop rugstop --for diff; echo ${COMPREPLY[*]}"
    assert project.shell(f"bash -c 'source <(rugstop completions bash); {complete}'").split() == [
        "--forbid-tool",
        "--format",
    ]
    assert all("example-server" not in project.run("completions", shell) for shell in ("zsh", "fish", "powershell"))
    project.run("man", "--output", "man")
    assert project.shell("groff -man -ww -z -k man/*") == ""
    page = " ".join(project.shell("groff -man -Tutf8 -P-cbou -k man/rugstop-events-export.1").split())
    assert (
        "[OPTIONS] --otlp <URL>" in page
        and "EXAMPLES" in page
        and "rugstop events export --otlp https" in page
        and "\x1b" not in page
    )
