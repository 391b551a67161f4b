"""The desk as it is deployed: its command, its environment, and the recorder before it."""

import asyncio
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from . import load
from .standins.gateway import Gateway

EXAMPLE = Path(__file__).parent
AGENTS = EXAMPLE.parents[1] / ".venv-agents" / "bin"
SAMERUN = str(Path(sys.executable).with_name("samerun"))
PATCHES = ("fix", "idle", "delivery")

# OpenTelemetry is there to pass context on. It exports nothing.
SETTINGS = {
    "ANTHROPIC_BASE_URL": "https://provider.test",
    "ANTHROPIC_API_KEY": "stand-in-key-that-opens-nothing",
    "DESK_CLIENT_SECRET": "stand-in-secret-that-opens-nothing",
    "OTEL_TRACES_EXPORTER": "none",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_LOGS_EXPORTER": "none",
}


class Deployment:
    """Fills `folder` with samerun.yaml and copies of the service: `released`, and one for each patch."""

    def __init__(self, folder, *, instrumented, database=None):
        self.folder, self._instrumented, self._database = folder, instrumented, database
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.environment = inherited | SETTINGS | {"DATABASE_URL": database.url if database else ""}
        self.environment["PATH"] = f"{AGENTS}{os.pathsep}{os.environ['PATH']}"
        shutil.copy(EXAMPLE / "samerun.yaml", folder)
        for version in ("released", *PATCHES):
            (folder / version).mkdir()
            for name in ("desk.py", "policy_server.py"):
                shutil.copy(EXAMPLE / name, folder / version)
        for version in PATCHES:
            subprocess.run(["patch", "-s", "-p1", "-i", EXAMPLE / f"{version}.patch"], cwd=folder / version, check=True)

    def command(self, version="released"):
        plain = ["python", "-m", "uvicorn", "desk:app", "--app-dir", version, "--port", str(self._port)]
        return ["opentelemetry-instrument", *plain] if self._instrumented else plain

    @property
    def trigger(self):
        """The options with which samerun replays this service."""
        if not self._database:
            return ["--trigger", self.url]
        return ["--trigger", self.url, "--allow-port", str(self._database.port), "--before", self._database.emptying]

    def samerun(self, *arguments):
        command = [SAMERUN, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    @contextmanager
    def recording(self, *waves):
        """Takes each list of sessions through the service in turn, into the store `runs`.

        Gives the recorder's URL and the stand-ins. The service, the recorder and they stop as the block ends.
        """
        proxy, ingress = free_port(), free_port()
        recorder = f"http://127.0.0.1:{proxy}"
        serve = [SAMERUN, "serve", "record", "--store=runs", "--spool=spool", "--ca-dir=ca"]
        serve += [f"--listen=127.0.0.1:{proxy}", f"--ingress={ingress}={self.url}"]
        # The stand-ins' names resolve nowhere, and aiohttp looks them up itself. --proxy-only lets such names through.
        attach = [SAMERUN, "attach", f"--proxy={recorder}", "--ca=ca/ca.pem", "--proxy-only", "--"]
        with (
            Gateway(self.folder / "standins.pem") as gateway,
            self._running("recorder", serve, proxy, HTTPS_PROXY=gateway.url, SSL_CERT_FILE=str(gateway.ca_file)),
            self._running("desk", attach + self.command(), self._port),
        ):
            for sessions in waves:
                asyncio.run(load.talk(sessions, f"http://127.0.0.1:{ingress}"))
            yield recorder, gateway

    @contextmanager
    def services(self):
        """Starts the stand-ins again, for a command that goes live, and gives them."""
        offline = self.environment
        with Gateway(self.folder / "standins.pem") as gateway:
            self.environment = offline | {"HTTPS_PROXY": gateway.url, "SSL_CERT_FILE": str(gateway.ca_file)}
            try:
                yield gateway
            finally:
                self.environment = offline

    @contextmanager
    def _running(self, name, command, port, **variables):
        log = self.folder / f"{name}.log"
        environment = self.environment | variables
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 120
            while not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the {name} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()
            process.wait()


def free_port():
    """For a server that binds later, so it lies below the range that the kernel gives out."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
