"""The wall time that a tool adds to one 12-call replay of the example agent."""

from benchmarks import peers
from benchmarks.bench import Service, WrongAnswer, program
from benchmarks.figures import Row, each
from examples.claims.standins.gateway import Gateway

CLAIM, CALLS = "CLM-10005", 12
_PARTS = {
    "before the agent starts": lambda ran: ran.measured["began"] - ran.started,
    "from its import to its end": lambda ran: ran.measured["ended"] - ran.measured["imported"],
    "after it ends": lambda ran: ran.started + ran.seconds - ran.measured["ended"],
}


def service_of(gateway):
    return Service(gateway.environment, lambda: len(gateway.log.read_text().splitlines()))


def measure(bench):
    command = program("claims", CLAIM, "--timed")
    with Gateway(bench.folder / "standins") as gateway:
        service = service_of(gateway)
        decision = bench.run(command, service.environment).output.splitlines()[0]
        if service.requests() != CALLS:
            raise WrongAnswer(f"{CLAIM} makes {service.requests()} calls, not {CALLS}")

        def replay(peer):
            ran = peer.replay(command)
            if decision not in ran.output:
                raise WrongAnswer(f"under {peer.name} the agent did not decide {decision!r}:\n{ran.output}")
            return ran

        tools = peers.named(bench, service, "samerun", "mitmdump", "vcrpy", "vcrpy-lean", *peers.OPTIONAL)
        for peer in tools:
            peer.record(command)
        results = bench.rounds([*tools, *peers.named(bench, service, "floor")], 21, replay)

    def added(seconds):
        times = each(results, seconds)
        floor = times.pop("floor")
        return {peer: [ours - base for ours, base in zip(one, floor, strict=True)] for peer, one in times.items()}

    # The import's own CPU time varies by more than the tools differ. Any wait for a core stays in.
    whole = added(lambda ran: ran.seconds - ran.measured["importing"])
    row = Row(f"Wall time added to a {CALLS}-call replay", "ms", whole, charted=True)
    yield row.within(1 / 5, "mitmdump")
    for part, seconds in _PARTS.items():
        times = added(seconds)
        yield Row(f"Of that, {part}", "ms", {peer: times[peer] for peer in ("samerun", "mitmdump", "vcrpy")})
    yield Row("The same replay, whole, with the SDK's import", "s", each(results, lambda ran: ran.seconds))
