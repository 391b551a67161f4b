"""A long conversation that resends its history: the size of its file, and the time to replay it."""

from benchmarks import origin, peers
from benchmarks.bench import program
from benchmarks.figures import Row


def measure(bench):
    turns = 60 if bench.quick else 200
    command = program("caller", "turns", turns, 50)  # 50 words asked and 50 answered
    with origin.serving(bench) as service:
        tools = peers.named(bench, service, "samerun", "mitmdump", "vcrpy", *peers.OPTIONAL)
        for peer in tools:
            peer.record(command)
        sizes = {peer.name: [peer.size] for peer in tools}
        times = bench.rounds(
            [*tools, *peers.named(bench, service, "floor")], 3, lambda peer: peer.replay(command).seconds
        )
    yield Row(f"A {turns}-turn conversation, file size", "kB", sizes, charted=True).within(1 / 200, "vcrpy")
    yield Row(f"A {turns}-turn conversation, replay", "s", times, charted=True).within(1 / 50, "vcrpy")
