"""The time of a POST on a warm connection, for each client in docs/clients.md that is installed."""

import subprocess
from collections import defaultdict
from contextlib import contextmanager

from benchmarks import peers
from benchmarks.bench import Service, WrongAnswer, program
from benchmarks.figures import Row

_WARM_UP = 10  # calls
_NOTICED = 0.002  # seconds
_NEVER_WARM = "urllib"  # it closes its connection after each call


@contextmanager
def _answering(bench):
    folder = bench.folder / "answering"
    command, environment = program("answering", folder), bench.environment({})
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (ports := process.stdout.readline().split()):
                raise WrongAnswer("the service did not start")
            variables = {"SSL_CERT_FILE": str(folder / "ca.pem"), "AWS_EC2_METADATA_DISABLED": "true"}
            yield Service(variables, lambda: 0), ports  # a replay is sealed, and exits 0 only if it served every call
        finally:
            process.kill()


def _row(client, times):
    if client == _NEVER_WARM:
        return Row(f"A recorded POST on a new connection, from {client}", "ms", times)
    row = Row(f"A recorded POST on a warm connection, from {client}", "ms", times)
    for way, word in ("samerun", "recorded"), ("replayed", "replayed"):
        more = row.median(way) - row.median("direct")
        row = row.wanting(f"{word} within {_NOTICED * 1e3:g} ms of no proxy", f"{more * 1e3:+.2f} ms", more <= _NOTICED)
    return row


def measure(bench):
    times = defaultdict(lambda: defaultdict(list))  # by client, then by way

    def note(way, ran):
        for client, seconds in ran.measured.items():
            times[client][way] += seconds[_WARM_UP:]

    def post(peer):
        note(peer.name, peer.record(command))
        if peer.name == "samerun":
            note("replayed", peer.replay(command))

    with _answering(bench) as (service, ports):
        command = program("every_client", 30 if bench.quick else 50, *ports)
        bench.rounds(peers.named(bench, service, "samerun", "mitmdump", "direct"), 1 if bench.quick else 2, post)
    for client, ways in times.items():
        yield _row(client, dict(ways))
