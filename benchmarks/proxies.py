"""A long-lived proxy for a row to send traffic through, and what all its processes take of the machine."""

import os
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import BIN, WrongAnswer

_SAMPLED_EVERY = 0.05  # seconds


def family(pid):
    """The process and all that descend from it."""
    found = [pid]
    for one in found:
        for children in Path(f"/proc/{one}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def cpu(pids):
    """Seconds on a core so far."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # Linux's id for the CPU clock of another process


def resident(pids):
    """Bytes. A page that two of them share counts twice."""
    pages = 0
    for pid in pids:
        with suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE")


def high_water(pid):
    """The sum of the most that the process and each living descendant have ever held, in bytes."""
    lines = [line for one in family(pid) for line in Path(f"/proc/{one}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


@contextmanager
def peak_memory(pid):
    """Gives a list, whose one item is the most that the process and its descendants have held together."""
    peak, over = [resident(family(pid))], threading.Event()

    def sample():
        while not over.wait(_SAMPLED_EVERY):
            peak[0] = max(peak[0], resident(family(pid)))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        over.set()
        sampler.join()


class Proxy(NamedTuple):
    pid: int
    port: int
    certificate: Path
    folder: Path  # its working folder, which has `store` or `flows`, and `log`


def _answers(port):
    """samerun's port listens before the proxy has loaded."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        return bool(link.recv(1))
    return False


@contextmanager
def running(bench, name, trusted, *options, variables=None, launcher=()):
    """`samerun serve record` or stock `mitmdump -w`, by the name "samerun" or "mitmdump". It trusts `trusted`."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    if name == "samerun":
        command = [BIN / "samerun", "serve", "record", f"--listen=127.0.0.1:{port}", f"--ca-dir={bench.folder}/ca"]
        command += ["--store=store", "--spool=spool"]
        certificate = bench.folder / "ca" / "ca.pem"
    else:
        command = [BIN / "mitmdump", "-q", "-w", "flows", "--listen-host=127.0.0.1", f"--listen-port={port}"]
        command += [f"--set=ssl_verify_upstream_trusted_ca={trusted}"]
        certificate = bench.folder / ".mitmproxy" / "mitmproxy-ca-cert.pem"
    environment = bench.environment({"SSL_CERT_FILE": str(trusted), **(variables or {})})
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder, Path(folder, "log").open("w") as log:
        process = subprocess.Popen(
            [*launcher, *command, *options],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            while not _answers(port):
                if process.poll() is not None:
                    raise WrongAnswer(f"{name} exited {process.returncode}:\n{Path(folder, 'log').read_text()}")
                time.sleep(0.02)
            yield Proxy(process.pid, port, certificate, Path(folder))
        finally:
            process.terminate()
            process.wait()
