"""What another client's stream notices while a large call passes and its run is stored, and the memory that takes."""

from typing import NamedTuple

from benchmarks import proxies
from benchmarks.bench import BIN, program
from benchmarks.figures import Row, each
from benchmarks.programs import large
from examples.claims.standins.certificates import server_context

_NOTICED = 0.05  # seconds
_MOST_MEMORY = 300e6
_COMMANDS = {"record": ["-o", "large.cassette"], "record --store": ["--store=large", "--spool=spool", "--sample=1"]}


class _Way(NamedTuple):
    name: str


class _Result(NamedTuple):
    gap: float
    memory: int = 0


def _passing(bench, way, command, trusted):
    if way == "direct":
        return _Result(bench.run(command, {"SSL_CERT_FILE": str(trusted)}).measured["gap"])
    if way in _COMMANDS:
        recording = [BIN / "samerun", "record", *_COMMANDS[way], "--", *command]
        return _Result(bench.run(recording, {"SSL_CERT_FILE": str(trusted)}).measured["gap"])
    # Stock mitmdump holds a stream back until its end, unless it is told to keep no body of unknown length.
    options = ["--set=stream_large_bodies=1"] if way == "mitmdump" else []
    with proxies.running(bench, way, trusted, *options) as proxy, proxies.peak_memory(proxy.pid) as peak:
        variables = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}", "SSL_CERT_FILE": str(proxy.certificate)}
        if way == "samerun":
            variables["BENCHMARK_REPORT_TO"] = f"127.0.0.1:{proxy.port}"
        return _Result(bench.run(command, variables).measured["gap"], peak[0])


def _unnoticed(row, way):
    more = row.median(way) - row.median("direct")
    wanted = f"{'serve record' if way == 'samerun' else way} within {_NOTICED * 1e3:g} ms of no proxy"
    return row.wanting(wanted, f"{more * 1e3:+.0f} ms", more <= _NOTICED)


def measure(bench):
    trusted = bench.folder / "large.pem"
    with large.serving(server_context(["localhost"], trusted)) as port:
        for call, words in large.CALLS.items():
            ours, peers = ["samerun", *_COMMANDS], ["mitmdump"]
            if call == "websockets":
                ours, peers = ["samerun"], []  # one round of mitmdump had not ended after three minutes
            command = program("bystander", port, call)
            ways = [_Way(name) for name in (*ours, *peers, "direct")]
            results = bench.rounds(ways, 3, lambda way, command=command: _passing(bench, way.name, command, trusted))
            row = Row(f"Longest gap in a 10 ms stream, beside {words}", "ms", each(results, lambda one: one.gap))
            for way in ours:
                row = _unnoticed(row, way)
            yield row
            memory = each({name: results[name] for name in ("samerun", *peers)}, lambda one: one.memory)
            yield Row("Memory of all processes meanwhile", "MB", memory).under(_MOST_MEMORY)
