"""Do memory and descriptors stay flat under badly behaved clients? python -m benchmarks.soak [MINUTES]

A recording proxy and a replaying one get ordinary runs, slow readers, clients that hang up at each stage, held streams
and malformed requests. It compares the medians of the second fifth of the time and of the last. Linux only.
"""

import itertools
import os
import random
import re
import socket
import ssl
import statistics
import struct
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx

from benchmarks.proxies import family, resident
from tests.harness.commands import Commands
from tests.harness.services import Services, Trust

GROWTH_MB, GROWTH_DESCRIPTORS = 10, 10
FAULT = re.compile(r"Traceback.*(?:\n .*)*\n?.*|.*(?:internal error|another worker is started).*")
MALFORMED = (
    b"\x00\xff" * 50,
    b"GET http://tool.test/ HTTP/1.1\r\ncontent-length: x\r\n\r\n",
    b"POST http://tool.test/ HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n",
    b"CONNECT tool.test:443 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x05hello",
    b"CONNECT tool.test:443 HTTP/1.1\r\n\r\nPRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 20,
    b"CONNECT :x HTTP/1.1\r\n\r\n",
)
CUT_SHORT = (b"", b"GET http://tool", b"POST http://tool.test/ HTTP/1.1\r\ncontent-length: 99\r\n\r\nabc")


class Clients:
    def __init__(self, proxy) -> None:
        self.url, self.address = proxy.url, ("127.0.0.1", int(proxy.url.rpartition(":")[2]))
        self._certificate, self._runs = proxy.certificate, itertools.count()

    def _client(self, run: str) -> httpx.Client:
        context = ssl.create_default_context(cafile=self._certificate)
        return httpx.Client(
            proxy=self.url, verify=context, http2=random.random() < 0.5, headers={"x-samerun-run": run}, timeout=30
        )

    def ordinary(self) -> None:
        run = f"run-{next(self._runs)}"
        with self._client(run) as client:
            for _ in range(6):
                client.post(
                    "https://tool.test/", content=os.urandom(2000).hex(), headers={"x-api-key": os.urandom(12).hex()}
                )
        httpx.post(f"{self.url}/runs/{run}/end", json={"failed": random.random() < 0.3}, verify=False, trust_env=False)

    def slow_reader(self) -> None:
        with (
            self._client(f"slow-{next(self._runs)}") as client,
            client.stream("GET", "https://tool.test/big") as answer,
        ):
            for _ in answer.iter_bytes(1 << 16):
                time.sleep(0.05)

    def held_stream(self) -> None:
        with self._client(f"held-{next(self._runs)}") as client, client.stream("GET", "https://tool.test/held"):
            time.sleep(random.uniform(0, 5))

    def aborted(self) -> None:
        with socket.create_connection(self.address) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", random.getrandbits(1), 0))
            connection.sendall(
                random.choice([*CUT_SHORT, b"GET http://tool.test/big HTTP/1.1\r\nhost: tool.test\r\n\r\n"])
            )
            time.sleep(random.uniform(0, 0.02))

    def malformed(self) -> None:
        with socket.create_connection(self.address, 1) as connection, suppress(OSError):
            connection.sendall(random.choice(MALFORMED))
            connection.recv(1000)


def usage(pid: int) -> tuple[float, int]:
    """Of the process and its worker together."""
    pids = family(pid)
    return resident(pids) / 1e6, sum(len(os.listdir(f"/proc/{one}/fd")) for one in pids)


def main(minutes: float) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        services, big = Services(Trust(folder / "services")), os.urandom(1 << 20).hex().encode()
        services.routes["/big"] = lambda handler: handler.reply(big)
        services.routes["/held"] = lambda handler: (handler.start(), handler.piece(b"data: 1\n\n"), handler.hold())
        (folder / "samerun.yaml").write_text("store: {idle: 5s, hold: 20s}")
        samerun = Commands(folder, services.environment)
        proxies = {
            "serve record": samerun.serve("record", "--store=store", "--spool=spool"),
            "serve replay": samerun.serve("replay", samerun.cassette("https://tool.test/")),
        }
        done, errors, stop = Counter(), Counter(), threading.Event()

        def keep_doing(behaviour) -> None:
            while not stop.wait(0.3):
                try:
                    behaviour()
                    done[behaviour.__name__] += 1
                except (OSError, httpx.HTTPError) as error:
                    if not stop.is_set():
                        errors[f"{behaviour.__name__}: {type(error).__name__}"] += 1

        for clients in map(Clients, proxies.values()):
            for behaviour in (
                clients.ordinary,
                clients.slow_reader,
                clients.held_stream,
                clients.aborted,
                clients.malformed,
            ):
                threading.Thread(target=keep_doing, args=(behaviour,), daemon=True).start()
        samples = {mode: [] for mode in proxies}
        try:
            for _ in range(100):
                time.sleep(minutes * 0.6)
                services.seen.clear()
                for mode, process in proxies.items():
                    samples[mode].append(usage(process.pid))
        finally:
            stop.set()
            faults = [f"{mode}: {fault}" for mode, process in proxies.items() for fault in FAULT.findall(process.log())]
            samerun.stop()
    print(f"done: {dict(done)}\nclient errors: {dict(errors)}\nfaults in samerun: {len(faults)}", *faults[:3], sep="\n")
    is_flat = True
    for mode, taken in samples.items():
        fifths = [taken[start : start + 20] for start in range(0, 100, 20)]
        _, early, *_, late = medians = [[*map(statistics.median, zip(*fifth, strict=True))] for fifth in fifths]
        print(f"{mode}, by fifth:", ", ".join(f"{size:.0f} MB and {count:.0f} descriptors" for size, count in medians))
        is_flat &= late[0] - early[0] < GROWTH_MB and late[1] - early[1] < GROWTH_DESCRIPTORS
    return int(bool(errors or faults) or not is_flat)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 20))
