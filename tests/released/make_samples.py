"""Writes the samples of a release, with that release's `samerun` command. They are never rewritten.

    python -m tests.released.make_samples tests/released/format_N

Every host is a stand-in on loopback. The answers that are kept are those that the same release gives in a replay.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from pyrage import x25519

from tests.harness.commands import Commands, free_ports, until
from tests.harness.services import Services, Trust
from tests.released import agent, traffic

STORE = {"sample": 1, "retain": {"full": "365000d", "shape": "365000d"}}


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def block(folder):
    """Puts a file in a folder's place, so that nothing can be written there."""
    folder.rename(folder.with_suffix(".aside"))
    folder.touch()


class Maker:
    def __init__(self, samerun, out):
        self.samerun, self.out, self.folder = samerun, out, samerun.folder
        write(out / "requests" / "recorded.json", traffic.requests(1))
        write(out / "requests" / "replayed.json", traffic.requests(2, headers=1))
        write(self.folder / "samerun.yaml", {"store": STORE})

    def agent(self, requests):
        return [sys.executable, agent.__file__, self.out / "requests" / f"{requests}.json", self.folder / "got.json"]

    def run(self, *arguments):
        done = self.samerun(*arguments)
        assert done.returncode == 0, done.stderr

    def call(self, recorder, run, *, ends):
        agent.send(traffic.requests(1), recorder.url, recorder.certificate, run)
        if ends:
            agent.end(recorder.url, run, failed=True, labels={"order": "4711"})

    def cassettes(self):
        self.run("record", "-o", self.out / "full.cassette", "--label=order=4711", "--", *self.agent("recorded"))
        self.run("shape", self.out / "full.cassette", self.out / "shape.cassette")

    def encrypted(self):
        identity = x25519.Identity.generate()
        (self.out / "identity.txt").write_text(f"# Made for these samples. It protects nothing.\n{identity}\n")
        write(self.folder / "age.yaml", {"store": STORE | {"recipients": [str(identity.to_public())]}})
        self.run("record", "--store=locked", "--config=age.yaml", "--label=order=4711", "--", *self.agent("recorded"))
        [file] = self.folder.glob("locked/full/*")
        shutil.copy(file, self.out / "encrypted.cassette")

    def store(self):
        front, back = free_ports(2)
        store = self.out / "store"
        recorder = self.samerun.serve("record", "--store", store, f"--ingress={front}=http://127.0.0.1:{back}")
        self.call(recorder, "reported", ends=True)
        way_out = {"HTTPS_PROXY": recorder.url, "SSL_CERT_FILE": str(recorder.certificate)}
        with subprocess.Popen([*self.agent("recorded"), str(back)], env=os.environ | way_out) as service:
            try:
                until(lambda: listens(back))
                headers = {"x-samerun-run": "ingress", "authorization": "Bearer fake-customer-token-0123"}
                agent.post(front, "/ask", {"text": "Refund order 4711"}, headers)
            finally:
                service.terminate()
        recorder.terminate()
        assert recorder.wait() == 0, recorder.log()

    def spool(self):
        recorder = self.samerun.serve("record", "--store=down", "--spool=spool")
        [own] = self.folder.glob("spool/*/*")
        for tier in ("full", "shape"):
            (self.folder / "down" / tier).mkdir(parents=True, exist_ok=True)
            block(self.folder / "down" / tier)
        self.call(recorder, "sealed", ends=True)
        until(lambda: len(list(own.glob("*/*.cassette"))) == 2 and not list(own.glob("*.run")))
        block(own / "shape")  # the next run cannot be sealed, so its journal stays
        self.call(recorder, "finished", ends=True)
        self.call(recorder, "in-flight", ends=False)
        until(lambda: sum(b"/v1/files" in path.read_bytes() for path in own.glob("*.run")) == 2)
        recorder.kill()
        recorder.wait()
        (own / "shape").unlink()
        (own / "shape.aside").rename(own / "shape")
        shutil.copytree(own, self.out / "spool" / own.name)  # without the folder that is named after the store's path

    def answers(self):
        cassettes = {"full": self.out / "full.cassette", "shape": self.out / "shape.cassette"}
        for row in json.loads(self.samerun("ls", self.out / "store", "--tier=shape", "--json").stdout):
            cassettes[f"shape-{row['run']}"] = row["path"]
        for name, path in cassettes.items():
            self.run("replay", path, "--", *self.agent("recorded"))
            write(self.out / "answers" / f"{name}.json", self.samerun.json("got.json"))


def main(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for variable in [variable for variable in os.environ if variable.lower().endswith("_proxy")]:
            del os.environ[variable]
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        services = Services(Trust(folder / "trust"))
        services.routes.update(traffic.ROUTES)
        samerun = Commands(folder, services.environment)
        try:
            maker = Maker(samerun, out)
            for step in (maker.cassettes, maker.encrypted, maker.store, maker.spool, maker.answers):
                step()
        finally:
            samerun.stop()
            services.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
