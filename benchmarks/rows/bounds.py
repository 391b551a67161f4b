"""What one client can cost a proxy and its other clients: by reading slowly, by flooding, or by using something up."""

import asyncio
import socket
import time
from contextlib import ExitStack, contextmanager, suppress

from h2 import connection, events

from benchmarks import crowd, proxies
from benchmarks.bench import BIN, ROOT, WrongAnswer, program
from benchmarks.figures import Row

_MOST_MEMORY = 300e6
_WAYS = ("samerun", "mitmdump")
_TOKEN = "benchmark-token-that-opens-nothing"
_FLOODS = {
    "a 300 MB body": (b"POST http://localhost:%d/ HTTP/1.1\r\ncontent-length: 300000000\r\n\r\n", 300),
    "a 150 MB unfinished header": (b"GET http://localhost:%d/ HTTP/1.1\r\nx: ", 150),
}
_HANGING = 6  # lookups
# Stands in for a name server that never answers, in every Python that has it on its path.
_SILENT_NAMES = """
import socket, time
look_up = socket.getaddrinfo
def getaddrinfo(host, *arguments, **options):
    if not str(host).endswith(".silent.test"):
        return look_up(host, *arguments, **options)
    time.sleep(4)
    raise socket.gaierror(socket.EAI_AGAIN, "no answer")
socket.getaddrinfo = getaddrinfo
"""


def _limited(flag):
    return ["sh", "-c", f'ulimit {flag} 1024; exec "$@"', "sh"]


def _memory_row(words, by_way):
    return Row(f"Memory of all processes, {words}", "MB", {way: [one] for way, one in by_way.items()}).under(
        _MOST_MEMORY
    )


async def _read_slowly(client, port, seconds):
    """Gives back its window of 64 KiB ten times a second."""
    (reader, writer), peer, got = await client.connect(), connection.H2Connection(), 0
    peer.initiate_connection()
    head = [(":method", "GET"), (":scheme", "https"), (":authority", f"localhost:{port}"), (":path", "/endless")]
    peer.send_headers(1, head, end_stream=True)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        writer.write(peer.data_to_send())
        await asyncio.sleep(0.1)
        for event in peer.receive_data(await reader.read(1 << 20)):
            if isinstance(event, events.StreamReset | events.ConnectionTerminated):
                raise WrongAnswer(f"the slow reader got {event}")
            if isinstance(event, events.DataReceived):
                peer.acknowledge_received_data(event.flow_controlled_length, 1)
                got += len(event.data)
    writer.transport.abort()
    if got <= 1 << 16:
        raise WrongAnswer(f"the slow reader got only {got} bytes")


def _slow_reader(bench, origin, way):
    # Else mitmdump would hold the answer back until its end, and speak only the service's HTTP/1.1 to the client.
    options = ["--set=stream_large_bodies=1", "--set=connection_strategy=lazy"] if way == "mitmdump" else []
    with proxies.running(bench, way, origin.trusted, *options) as proxy:
        client = crowd.Client(origin.port, proxy.certificate, proxy.port, "h2")
        asyncio.run(_read_slowly(client, origin.port, 5 if bench.quick else 15))
        return proxies.high_water(proxy.pid)


def _flood(bench, origin, way, start, megabytes):
    options = [f"--proxyauth=any:{_TOKEN}"] if way == "mitmdump" else []
    with proxies.running(bench, way, origin.trusted, *options, variables={"SAMERUN_TOKEN": _TOKEN}) as proxy:
        with socket.create_connection(("127.0.0.1", proxy.port), 20) as sock, suppress(ConnectionError):
            sock.sendall(start % origin.port)
            for _ in range(megabytes):
                sock.sendall(b"x" * 1_000_000)
        return proxies.high_water(proxy.pid)


def _soft_limit(bench, origin):
    command = [*_limited("-Sn"), BIN / "samerun", "record", "-o", "parallel.cassette", "--"]
    command += program("parallel", 600, origin.port)
    failed, memory = bench.run(command, {"SSL_CERT_FILE": str(origin.trusted)}).measured.values()
    row = _memory_row("in `record` of 600 parallel calls at a soft limit of 1,024 files", {"samerun": memory})
    return row.wanting("no call fails", f"{failed} of 600 do", not failed)


async def _overfill(client, port):
    """Gives the seconds that /health then takes, and how many clients were served."""
    held = []
    for _ in range(1200):
        with suppress(WrongAnswer):
            held.append(await client.get("/events/1/0/0"))
    started = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET /health HTTP/1.0\r\n\r\n")
    if (await reader.readline())[9:12] != b"200":
        raise WrongAnswer("/health failed at the limit")
    seconds = time.perf_counter() - started
    for _, one in [*held, (reader, writer)]:
        one.transport.abort()
    return seconds, len(held)


def _hard_limit(bench, origin):
    with proxies.running(bench, "samerun", origin.trusted, launcher=_limited("-n")) as proxy:
        seconds, served = asyncio.run(_overfill(crowd.Client(origin.port, proxy.certificate, proxy.port), proxy.port))
        memory, log = proxies.high_water(proxy.pid), (proxy.folder / "log").read_text()
    lines = log.count("open files")
    row = Row(
        f"`/health` at a hard limit of 1,024 files, with {served} of 1,200 streams let in", "ms", {"samerun": [seconds]}
    )
    yield row.wanting(
        "one line, no traceback", f"{lines} and {log.count('Traceback')}", lines == 1 and "Traceback" not in log
    )
    yield _memory_row("meanwhile", {"samerun": memory})


@contextmanager
def _hanging_lookups(port):
    with ExitStack() as clients:
        for number in range(_HANGING):
            sock = clients.enter_context(socket.create_connection(("127.0.0.1", port)))
            sock.sendall(b"GET http://%d.silent.test/ HTTP/1.1\r\nhost: %d.silent.test\r\n\r\n" % (number, number))
        time.sleep(0.5)
        yield


async def _new_call(client):
    started = time.perf_counter()
    _, writer = await client.get("/together/1")
    writer.transport.abort()
    return time.perf_counter() - started


def _lookups(bench, origin):
    (folder := bench.folder / "silent").mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(_SILENT_NAMES)
    times, memory = {}, {}
    for way in _WAYS:
        with proxies.running(bench, way, origin.trusted, variables={"PYTHONPATH": f"{folder}:{ROOT}"}) as proxy:
            client = crowd.Client(origin.port, proxy.certificate, proxy.port)
            times[f"{way} with none"] = [asyncio.run(_new_call(client)) for _ in range(4)][1:]
            with _hanging_lookups(proxy.port):
                times[way] = [asyncio.run(_new_call(client))]
            memory[way] = proxies.high_water(proxy.pid)
    row = Row(f"A call on a new connection while {_HANGING} lookups hang for 4 s", "ms", times)
    more = row.median("samerun") - row.median("samerun with none")
    row = row.wanting("within 50 ms of the time with none", f"{more * 1e3:+.0f} ms", more <= 0.05)
    # The service leaves Nagle's algorithm on, so an acknowledgement that comes late costs 40 ms.
    stall = row.median("samerun with none") - row.median("mitmdump with none")
    yield row.wanting("with none, within 20 ms of mitmdump", f"{stall * 1e3:+.0f} ms", stall <= 0.02)
    yield _memory_row("meanwhile", memory)


def measure(bench):
    with crowd.serving(bench) as origin:
        slow = {way: _slow_reader(bench, origin, way) for way in _WAYS}
        yield _memory_row("with a slow HTTP/2 reader of 600 MB", slow)
        for words, flood in _FLOODS.items():
            yield _memory_row(f"with {words} and no token", {way: _flood(bench, origin, way, *flood) for way in _WAYS})
        yield _soft_limit(bench, origin)
        yield from _hard_limit(bench, origin)
        yield from _lookups(bench, origin)
