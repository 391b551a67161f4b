"""What the preloaded library adds to an exec, to a connection, and to a 12-call replay."""

import resource
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

from benchmarks.bench import BIN, WrongAnswer, program
from benchmarks.figures import Row, each
from benchmarks.rows.replay import CALLS, CLAIM
from examples.claims.standins.gateway import Gateway

_COUNT = 100
_KINDS = {
    "execute": "an exec",
    "turned": "a connection that is turned to the proxy, up to its answer",
    "direct": "a connection that stays direct",
}


class Way(NamedTuple):
    name: str
    flags: tuple[str, ...]


WAYS = (Way("samerun", ("--intercept",)), Way("no library", ("--no-intercept", "--clock=real")))


class _Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")


def _replay(bench, way, cassette, command, variables):
    """A replay that exits 0 has made every recorded call. Gives the run, and the CPU time of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    ran = bench.run([BIN / "samerun", "replay", cassette, *way.flags, "--", *command], variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ran, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _single_steps(bench):
    with HTTPServer(("127.0.0.1", 0), _Answers) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = program("reaching", server.server_port, _COUNT)
        bench.run([BIN / "samerun", "record", "--intercept", "-o", "steps.cassette", "--", *command], {})
        server.shutdown()
    results = bench.rounds(WAYS, 9, lambda way: _replay(bench, way, "steps.cassette", command, {})[0].measured)
    for kind, work in _KINDS.items():
        added = [ours[kind] - base[kind] for ours, base in zip(results["samerun"], results["no library"], strict=True)]
        yield Row(f"Time that the library adds to {work}", "ms", {"samerun": added}).under(0.001)


def _whole_replay(bench):
    command = program("claims", CLAIM, "--timed")
    with Gateway(bench.folder / "library-standins") as gateway:
        variables = gateway.environment
        bench.run([BIN / "samerun", "record", "-o", "claim.cassette", "--", *command], variables)
        if len(gateway.log.read_text().splitlines()) != CALLS:
            raise WrongAnswer(f"{CLAIM} does not make {CALLS} calls")
    results = bench.rounds(WAYS, 9, lambda way: _replay(bench, way, "claim.cassette", command, variables))
    for what, figure in {"wall": lambda result: result[0].seconds, "CPU": lambda result: result[1]}.items():
        row = Row(f"A {CALLS}-call replay with the library, {what} time", "s", each(results, figure))
        yield row.within(1.1, "no library")


def measure(bench):
    yield from _single_steps(bench)
    yield from _whole_replay(bench)
