import json
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.store import sources
from tests.harness.commands import free_ports, until

KEYS = {"AWS_ACCESS_KEY_ID": "fake-id", "AWS_SECRET_ACCESS_KEY": "fake-secret", "AWS_REGION": "us-east-1"}


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory, closed_world):
    """The URL of a real S3 server on loopback, which has the bucket `runs`."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on PATH")
    folder = tmp_path_factory.mktemp("weed")
    login = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [login], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    command += ["-s3.ip.bind=127.0.0.1", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=16", "-volume.minFreeSpace=0"]
    with (folder / "log").open("w") as log:
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    url = f"http://127.0.0.1:{ports['s3.port']}"

    def is_listening():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True

    try:
        import boto3

        until(is_listening, 60)
        client = boto3.client(
            "s3", endpoint_url=url, **{k.lower().replace("aws_region", "region_name"): v for k, v in KEYS.items()}
        )
        client.create_bucket(Bucket="runs")
        for key in "abc":  # a new server holds its first writes for about 15 s
            client.put_object(Bucket="runs", Key=key, Body=bytes(4096))
        yield url
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(seaweed, monkeypatch, tmp_path):
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": seaweed}).items():
        monkeypatch.setenv(name, value)
    return f"s3://runs/{tmp_path.name}"


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.s3)])
def store(request, tmp_path):
    """Each kind of store."""
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path / "store")


class Served:
    """A `samerun serve` process, as its clients see it."""

    def __init__(self, process, store, clients):
        self.process, self.store, self.url, self.log = process, store, process.url, process.log
        self._context, self._clients = ssl.create_default_context(cafile=process.certificate), clients
        self.direct = clients.enter_context(httpx.Client(base_url=self.url, verify=self._context, timeout=30))
        self.agent = self.client()

    def client(self, login=""):
        proxy = self.url.replace("//", f"//{login}@" if login else "//")
        return self._clients.enter_context(httpx.Client(proxy=proxy, verify=self._context, timeout=30))

    def get(self, run, url="https://tool.test/", **headers):
        return self.agent.get(url, headers={"x-samerun-run": run} | headers if run else headers)

    def end(self, run, **report):
        return self.direct.post(f"/runs/{run}/end", json=report)

    def metric(self, name):
        lines = [line.rpartition(" ") for line in self.direct.get("/metrics").text.splitlines()]
        return next(float(value) for key, _, value in lines if key == f"samerun_{name}")

    def stop(self, identity=None):
        """Gives the stored runs."""
        self.process.terminate()
        assert self.process.wait(40) == 0, self.log()
        assert "Traceback" not in self.log() and "internal error" not in self.log(), self.log()
        return self.stored(identity)

    def stored(self, identity=None):
        return [sources.read(name, Config(), identity) for name in sources.find([self.store], Config())]


@pytest.fixture
def serve(samerun, services, tmp_path):
    """Starts `serve record`, or `serve replay`. The services fail on /broken."""
    services.routes["/broken"] = lambda handler: handler.reply({"error": "broken"}, 500)

    def start(*flags, store=str(tmp_path / "store"), config=None, verb="record", **options):
        if config:
            (tmp_path / "samerun.yaml").write_text(json.dumps(config))
        where = ["--store", store, "--spool", "spool"] if verb == "record" else [store]
        return Served(samerun.serve(verb, *where, *flags, **options), store, clients)

    with ExitStack() as clients:
        yield start
