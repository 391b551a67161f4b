"""The tools that are compared. Each records a command and replays it, with request bodies matched."""

import importlib.util
import shutil
import socket
import subprocess
import sys
import time

from benchmarks.bench import BIN, WrongAnswer


class Peer:
    suffix = ""

    def __init__(self, name, bench, service):
        self.name, self._bench, self._service = name, bench, service
        self.file = bench.folder / f"{name}{self.suffix}"

    def record(self, command):
        self.file.unlink(missing_ok=True)
        return self._run("record", command)

    def replay(self, command):
        before = self._service.requests()
        ran = self._run("replay", command)
        if self._service.requests() != before:
            raise WrongAnswer(f"{self.name} went live in a replay")
        return ran

    @property
    def size(self):
        return self.file.stat().st_size

    def _launch(self, command, **variables):
        return self._bench.run(command, self._service.environment | variables)


class Direct(Peer):
    """No tool: the agent talks to its service."""

    def _run(self, mode, command):
        return self._launch(command)


class Inside(Peer):
    """The floor, vcrpy or cassetter, which programs/inside.py sets up."""

    suffix = ".yaml"

    def _run(self, mode, command):
        # A proxy in the environment is the way to the stand-ins. A replay has no use for it, and should not pay for it.
        unset = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "") if mode == "replay" else {}
        return self._launch(command, BENCHMARK_INSIDE=f"{self.name} {mode} {self.file}", **unset)


class Samerun(Peer):
    suffix = ".cassette"

    def _run(self, mode, command):
        return self._launch([BIN / "samerun", mode, *["-o"] * (mode == "record"), self.file, "--", *command])


class Timefork(Peer):
    """A reverse proxy for model calls."""

    def record(self, command):
        shutil.rmtree(self._bench.folder / ".timefork", ignore_errors=True)
        return self._run("record", command)

    @property
    def size(self):
        return sum(path.stat().st_size for path in (self._bench.folder / ".timefork").rglob("*") if path.is_file())

    def _run(self, mode, command):
        how = ["last", "--on-diverge", "block"] * (mode == "replay")
        return self._launch(
            [sys.executable, "-m", "timefork", mode, *how, "--", *command],
            BENCHMARK_INSIDE=f"timefork {mode} -",
            TIMEFORK_UPSTREAM_ANTHROPIC=self._service.environment["ANTHROPIC_BASE_URL"],
        )


class Mitmdump(Peer):
    """The agent starts as soon as the port opens. The time that mitmdump takes to stop is not counted."""

    suffix = ".flows"
    recording_options = ()

    def _options(self, mode):
        if mode == "replay":
            return ["-S", self.file, "--set=connection_strategy=lazy", "--set=server_replay_extra=kill"]
        variables = self._service.environment
        way_out = [f"--mode=upstream:{variables['HTTPS_PROXY']}"] if "HTTPS_PROXY" in variables else []
        trust = f"--set=ssl_verify_upstream_trusted_ca={variables['SSL_CERT_FILE']}"
        return ["-w", self.file, trust, *way_out, *self.recording_options]

    def _run(self, mode, command):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        url, authority = f"http://127.0.0.1:{port}", self._bench.folder / ".mitmproxy" / "mitmproxy-ca-cert.pem"
        stock = [BIN / "mitmdump", "-q", "--listen-host=127.0.0.1", f"--listen-port={port}", *self._options(mode)]
        started = time.perf_counter()
        with subprocess.Popen(stock, env=self._bench.environment({}), stdin=subprocess.DEVNULL) as proxy:
            try:
                while not _is_open(port):
                    if proxy.poll() is not None:
                        raise WrongAnswer(f"mitmdump exited {proxy.returncode} before it listened")
                    time.sleep(0.005)
                variables = {"HTTPS_PROXY": url, "https_proxy": url, "SSL_CERT_FILE": str(authority)}
                ran = self._launch(command, BENCHMARK_PROXY=str(proxy.pid), **variables)
                return ran._replace(started=started, seconds=time.perf_counter() - started)
            finally:
                proxy.terminate()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


_KINDS = {"samerun": Samerun, "mitmdump": Mitmdump, "timefork": Timefork, "direct": Direct}
OPTIONAL = ("cassetter", "timefork")


def named(bench, service, *names):
    """Those peers, less the optional ones that are not installed."""
    present = [name for name in names if name not in OPTIONAL or importlib.util.find_spec(name)]
    return [_KINDS.get(name, Inside)(name, bench, service) for name in present]
