"""Signatures against OpenSSH, in both directions."""

import json
import subprocess

import pytest


def pinned_with_key(project, options):
    project.configure("memory")
    project.run("scan")
    (project.dir / "rugstop.toml").write_text('profile = "strict"\n')
    project.shell(f"ssh-keygen -q -N '' {options} -f ../key && sed 's/^/ann@example.com /' ../key.pub > ../signers")


VERIFY = "ssh-keygen -Y verify -f ../signers -I ann@example.com"
VERIFY_LOCK = f"cat rugstop.lock rugstop.toml | {VERIFY} -n rugstop -s rugstop.lock.sig"


@pytest.mark.parametrize("options", ["-t ed25519", "-t ecdsa", "-t ecdsa -b 521", "-t rsa -b 2048 -m PEM"])
def test_ssh_keygen_verifies_our_signatures_and_we_verify_its(project, options):
    pinned_with_key(project, options)
    project.run("sign", "--key", "../key")
    assert "Good" in project.shell(VERIFY_LOCK)
    project.run("diff", "--trust", "../signers")
    project.run("manifest", "sign", "--key", "../key", "-o", "m.json")
    project.shell(f"{VERIFY} -n rugstop-manifest -s m.json.sig < m.json")

    (project.dir / "rugstop.toml").write_text('profile = "none"\n')
    project.shell(VERIFY_LOCK, code=255)
    project.run("diff", "--trust", "../signers", code=2)
    project.shell("cat rugstop.lock rugstop.toml | ssh-keygen -Y sign -f ../key -n rugstop > rugstop.lock.sig")
    project.run("diff", "--trust", "../key.pub")


def test_a_key_that_only_ssh_agent_holds_signs(project):
    pinned_with_key(project, "-t ed25519")
    agent = project.start(["ssh-agent", "-D", "-a", "../agent"], stdout=subprocess.PIPE)
    agent.stdout.readline()
    project.env["SSH_AUTH_SOCK"] = "../agent"
    project.shell("ssh-add ../key && rm ../key")
    project.run("sign", "--key", "../key.pub")
    project.shell(VERIFY_LOCK)
    project.run("diff", "--trust", "../key.pub")

    project.shell("ssh-add -D")
    assert "ssh-add -l" in project.run("sign", "--key", "../key.pub", code=2)
    project.run("diff", "--trust", "../key.pub")


def test_an_auditor_needs_only_ssh_keygen_and_the_public_key(project):
    project.configure("memory")
    project.run("scan")
    project.session("typescript", "legacy", "memory", [["read_graph", {}]])
    project.run("receipts", "export")
    project.shell("sed 's/^/ann@example.com /' ~/.local/state/rugstop/keys/receipts.pub > ../signers")
    for name in ("dossier/dossier.json", "dossier/dossier.md"):
        project.shell(f"{VERIFY} -n rugstop-dossier -s {name}.sig < {name}")
    dossier = json.loads((project.dir / "dossier/dossier.json").read_text())
    assert all(record["agent_id"] and record["agent_version"] for record in dossier["records"])
    line = dossier["receipts"][-1]
    (project.dir / "receipt").write_text(json.dumps(line["receipt"], separators=(",", ":"), sort_keys=True))
    (project.dir / "receipt.sig").write_text(line["signature"])
    project.shell(f"{VERIFY} -n rugstop-receipt -s receipt.sig < receipt")
