"""`verify` against the contract, on a local anvil node."""

import hashlib
import json
import subprocess

from conftest import HERE, MODULES

CHAIN = "31337"
RECORD = "record(string,bytes32[])"


def foundry(name):
    return str(next(MODULES.glob(f"@foundry-rs/{name}-*/bin/{name}")))


class Chain:
    def __init__(self, project):
        self.project = project
        self.node = project.start([foundry("anvil"), "--port", "0"], stdout=subprocess.PIPE)
        self.url = "http://" + next(line.split()[-1] for line in self.node.stdout if line.startswith("Listening on"))
        self.publisher, self.stranger, *_ = json.loads(self.cast("rpc", "eth_accounts").stdout)
        compiler = [MODULES / ".bin/solcjs", "--bin", "--output-dir", project.dir, "ReleaseLog.sol"]
        subprocess.run(compiler, cwd=HERE.parent.parent / "contracts", check=True)
        code = next(project.dir.glob("*.bin")).read_text()
        self.address = json.loads(self.send(self.publisher, "--json", "--create", code).stdout)["contractAddress"]

    def cast(self, *args):
        env = self.project.env | {"ETH_RPC_URL": self.url}
        return subprocess.run([foundry("cast"), *args], env=env, capture_output=True, text=True, timeout=60)

    def send(self, sender, *args):
        return self.cast("send", "--unlocked", "--from", sender, *args)

    def record(self, sender, version, *contents):
        digests = ",".join("0x" + hashlib.sha256(content).hexdigest() for content in contents)
        return self.send(sender, self.address, RECORD, version, f"[{digests}]")

    def verify(self, content, version, code, chain=CHAIN, address=None):
        (self.project.dir / "download").write_bytes(content)
        where = ["--rpc", self.url, "--contract", address or self.address, "--chain-id", chain]
        return self.project.run("verify", "download", "--version", version, *where, code=code)


def test_a_release_is_verified_and_can_never_be_overwritten(project):
    chain = Chain(project)
    long = "2.0.0-" + "é" * 13
    assert chain.record(chain.publisher, "1.0.0", b"linux", b"mac").returncode == 0
    assert chain.record(chain.publisher, long, b"next").returncode == 0
    assert "revert" in chain.record(chain.publisher, "1.0.0", b"evil").stderr
    assert "revert" in chain.record(chain.stranger, "1.0.1", b"evil").stderr

    assert chain.verify(b"mac", "1.0.0", 0).startswith("match")
    assert chain.verify(b"next", long, 0).startswith("match")
    assert chain.verify(b"evil", "1.0.0", 1).startswith("mismatch")
    assert chain.verify(b"evil", "1.0.1", 2).startswith("not recorded")
    assert "is on chain 31337" in chain.verify(b"mac", "1.0.0", 2, chain="1")
    assert "no ReleaseLog" in chain.verify(b"mac", "1.0.0", 2, address=chain.stranger)
    chain.node.kill()
    chain.node.wait()
    assert chain.verify(b"mac", "1.0.0", 3).startswith("unreachable")


def test_a_successor_records_new_releases_and_no_old_one(project):
    chain = Chain(project)
    chain.record(chain.publisher, "1", b"one")
    assert "revert" in chain.send(chain.stranger, chain.address, "takeOver()").stderr
    chain.send(chain.publisher, chain.address, "nominate(address)", chain.stranger)
    chain.send(chain.stranger, chain.address, "takeOver()")
    assert "revert" in chain.record(chain.publisher, "2", b"two").stderr
    assert "revert" in chain.record(chain.stranger, "1", b"two").stderr
    chain.record(chain.stranger, "2", b"two")
    chain.verify(b"two", "2", 0)
