"""Clients that ignore the proxy are recorded, and what is not HTTP works as it does without samerun."""

import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

from samerun_cassettes.formats import files
from tests.harness.commands import free_ports, python
from tests.harness.seals import needs_seal

DIRECT = """
import http.client, sys, urllib.parse
for url in map(urllib.parse.urlsplit, sys.argv[1:]):
    client = (http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection)(url.netloc)
    client.request("GET", url.path)
    print(client.sock.getpeername()[1], client.getresponse().read().decode())
"""
NO_PROXY = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), "")
WITHOUT_NAMESPACES = """
from samerun.agent import namespace
from samerun.cli import main
def refuse(): raise PermissionError(1, "Operation not permitted")
namespace.unshare = refuse
main()
"""


def recorded(samerun):
    return files.read(samerun.folder / "run.cassette", None)


def noted(samerun):
    return [(one.kind, one.what) for one in recorded(samerun).outcome.uncaptured]


@contextmanager
def serving(talk):
    """A server that is not HTTP. Gives its port."""

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection, suppress(OSError):
                    talk(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def test_a_client_that_ignores_the_proxy_is_recorded_and_replayed_with_its_environment_emptied(samerun, services):
    urls = ["https://tool.test/a", "http://tool.test:8080/b"]
    urls += [f"https://localhost:{services.port}/c", f"http://127.0.0.1:{services.port}/d"]
    agent = ["env", "-i", *python(DIRECT, *urls)]
    live = samerun("record", "--", *agent)
    assert [call.request.url for call in recorded(samerun).calls] == urls, live.stderr
    assert [line.split()[0] for line in live.stdout.splitlines()] == ["443", "8080", *[str(services.port)] * 2]
    before = services.connections
    for command in (["replay", "run.cassette"], ["replay", "run.cassette", "--no-seal"]):
        replayed = samerun(*command, "--", *agent)
        assert (replayed.returncode, replayed.stdout) == (0, live.stdout), replayed.stderr
    preloaded = samerun("test", "run.cassette", "--preload=ssl", "--", *agent[2:])
    assert preloaded.returncode == 0, preloaded.stdout + preloaded.stderr
    changed = samerun("replay", "run.cassette", "--", *python(DIRECT, "https://other.test/a"))
    assert (changed.returncode, services.connections) == (99, before)
    assert "unknown-host" in changed.stderr


def test_no_intercept_leaves_such_a_client_alone(samerun, services):
    done = samerun("record", "--no-intercept", "--", *python(DIRECT, f"http://127.0.0.1:{services.port}/"))
    assert (done.returncode, len(services.seen), len(recorded(samerun).calls)) == (0, 1, 0)


def test_a_client_with_a_resolver_or_a_proxy_of_its_own_still_gets_where_it_meant_to(samerun, services):
    own_resolver = f"curl -sS --noproxy '*' --resolve a.test:{services.port}:127.0.0.1 http://a.test:{services.port}/"
    own_proxy = f"curl -sS --proxy http://me:pw@127.0.0.1:{services.port} https://b.test/"
    agent = ["sh", "-c", f"{own_resolver} && {own_proxy}"]
    live = samerun("record", "--", *agent, env=NO_PROXY)
    assert [call.response.status for call in recorded(samerun).calls] == [200, 200], live.stderr
    assert services.tunnels == [("b.test:443", "Basic bWU6cHc=")]
    assert samerun("replay", "run.cassette", "--", *agent).stdout == live.stdout


DATABASES = """
import socket, ssl, sys
first, greeted, pinned, closed = map(int, sys.argv[2:])
for _ in range(2):
    with socket.create_connection(("localhost", first)) as plain:
        plain.sendall(b"GET key\\r\\n")
        plain.shutdown(socket.SHUT_WR)
        print(plain.recv(99))
    print(socket.create_connection(("localhost", greeted)).recv(99))
    context = ssl.create_default_context(cafile=sys.argv[1])
    with context.wrap_socket(socket.create_connection(("localhost", pinned)), server_hostname="localhost") as secure:
        print(secure.recv(99))
    print(socket.socket().connect_ex(("127.0.0.1", closed)))
"""


@needs_seal
def test_what_is_not_http_passes_untouched_and_is_noted_and_a_sealed_replay_names_it(samerun, trust):
    def secure(connection):
        with trust.context("localhost").wrap_socket(connection, server_side=True) as inside:
            inside.sendall(b"secret")

    with (
        serving(lambda connection: connection.sendall(connection.makefile("rb").read().upper())) as first,
        serving(lambda connection: connection.sendall(b"hello")) as greeted,
        serving(secure) as pinned,
    ):
        (closed,) = free_ports(1)
        agent = python(DATABASES, trust.file, first, greeted, pinned, closed)
        live = samerun("record", "--", *agent)
        assert live.stdout == subprocess.check_output(agent, text=True), live.stderr
        ports = [("connection", first), ("connection", greeted), ("connection", pinned), ("unreachable", closed)]
        assert noted(samerun) == [(kind, f"localhost:{port}") for kind, port in ports]

        sealed = samerun("replay", "run.cassette", "--", *agent)
        assert (sealed.returncode, f"--allow-port {first}" in sealed.stderr) == (99, True)
        allowed = samerun("replay", "run.cassette", *[f"--allow-port={port}" for _, port in ports[:3]], "--", *agent)
        assert (allowed.returncode, allowed.stdout) == (0, live.stdout), allowed.stderr


def test_the_agents_own_server_is_neither_recorded_nor_blocked(samerun):
    agent = """
import http.client, http.server, socket, threading
with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    address = probe.getsockname()
print(socket.socket().connect_ex(address))
server = http.server.HTTPServer(address, http.server.BaseHTTPRequestHandler)
threading.Thread(target=server.handle_request).start()
client = http.client.HTTPConnection("localhost", address[1])
client.request("GET", "/")
print(client.getresponse().status)
"""
    live = samerun("record", "--", *python(agent))
    assert (live.stdout, len(recorded(samerun).calls), noted(samerun)) == ("111\n501\n", 0, [])
    replayed = samerun("replay", "run.cassette", "--", *python(agent))
    assert (replayed.returncode, replayed.stdout) == (0, live.stdout), replayed.stderr


def test_with_no_namespace_the_library_is_the_seal(samerun, services):
    cassette = samerun.cassette("https://tool.test/", samerun=2, defaults=2)
    agent = python(DIRECT, "https://tool.test/", f"http://127.0.0.1:{services.port}/")
    command = python(WITHOUT_NAMESPACES, "replay", cassette, "--report=report.json", "--", *agent)
    done = subprocess.run(command, cwd=samerun.folder, capture_output=True, text=True)
    report = samerun.json("report.json")
    assert (done.returncode, done.stdout, services.connections) == (99, "443 ok\n", 0)
    assert (report["seal"], report["sealed"], report["blocked"]) == ("library", False, [f"127.0.0.1:{services.port}"])
    assert "sealed by the preloaded library" in done.stderr


def test_if_samerun_dies_the_agent_gets_connection_errors(samerun):
    child = """
import socket, sys
address = (socket.gethostbyname("tool.test"), 443)
print(flush=True)
sys.stdin.read()
print(socket.socket().connect_ex(address))
"""
    agent = python("import subprocess, sys; subprocess.run(sys.argv[1:])", *python(child))
    process = samerun.start("record", "--", *agent, stdin=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert process.communicate("", timeout=30)[0] == "111\n"


def test_every_way_to_start_a_child_gives_it_the_library_after_the_users_own(samerun):
    agent = """
import ctypes, os, subprocess
libc, show = ctypes.CDLL(None), b'echo "$LD_PRELOAD ${HTTPS_PROXY%:*}"'
command = [b"/bin/sh", b"-c", show]
subprocess.run(command, env={"LD_PRELOAD": os.environ["LD_PRELOAD"].split(":")[0]})
os.waitpid(os.posix_spawnp("sh", command, {}), 0)
for start in (lambda: libc.execlp(b"sh", *command, None), lambda: libc.execle(b"/bin/sh", *command, None, None),
              lambda: os.execve(os.open("/bin/sh", os.O_RDONLY), command, {}), lambda: os.system(show)):
    if not os.fork():
        libc.clearenv(), start(), os._exit(0)
    os.wait()
"""
    lines = samerun("record", "--", *python(agent), env={"LD_PRELOAD": "libm.so.6"}).stdout.splitlines()
    assert len(lines) == 6
    assert lines[0] == f"libm.so.6:{lines[1]}"
    assert all(line.endswith("/libsamerun.so http://127.0.0.1") for line in lines)
