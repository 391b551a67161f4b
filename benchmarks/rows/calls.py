"""The proxy's CPU time for each call of 4 KB each way, on one kept-alive connection."""

from benchmarks import origin, peers
from benchmarks.bench import WrongAnswer, program
from benchmarks.figures import Row, each
from samerun_cassettes.formats import files

_CALLS = 400


def _check_stored(file, key):
    calls = files.read(file, None).calls
    if len(calls) != _CALLS or any(key in repr(call) for call in calls):
        raise WrongAnswer("samerun's recording lacks calls, or holds the key")


def measure(bench):
    command = program("caller", "calls", _CALLS, 4096)
    with origin.serving(bench) as service:
        tools = peers.named(bench, service, "samerun", "mitmdump")
        results = bench.rounds(tools, 5, lambda peer: (peer.record(command), peer.replay(command)))
        _check_stored(tools[0].file, service.environment["ANTHROPIC_API_KEY"])
    recorded, replayed = (each(results, lambda both, at=at: both[at].measured["cpu"]) for at in (0, 1))
    yield Row("Proxy CPU for each replayed 4 KB call", "ms", replayed, charted=True).within(0.7, "mitmdump")
    yield Row("Proxy CPU for each recorded 4 KB call", "ms", recorded, charted=True).within(1, "mitmdump")
