"""Whatever a sealed agent tried and could not reach is in the verdict."""

import os
import shutil
import socket
import subprocess

import pytest

from samerun.agent import namespace, seal
from samerun.intercept.attempts import AddressBook
from samerun.intercept.taps import dns_answer
from tests.harness.commands import SAMERUN, fetch, free_ports, python
from tests.harness.seals import needs_seal

pytestmark = needs_seal

CONNECT = """
import contextlib, socket, sys
for address in sys.argv[1:]:
    with contextlib.suppress(OSError):
        socket.create_connection(address.rsplit(":", 1)).close()
"""


def replay(samerun, *command, calls=(), flags=(), defaults=2, **options):
    cassette = samerun.cassette(*calls, samerun=2, defaults=defaults)
    done = samerun("replay", cassette, *flags, "--report=report.json", "--", *command, **options)
    return done, samerun.json("report.json")


@pytest.mark.parametrize("flags", [(), ["--no-intercept"]])
def test_each_blocked_address_is_named_though_its_error_is_swallowed(samerun, flags):
    agent = python(CONNECT, "db.test:5432", "203.0.113.7:6379", "localhost:27017", "db.test:5432")
    done, report = replay(samerun, "env", "-i", *agent, flags=flags)
    assert (done.returncode, report["verdict"], report["divergence"]["kind"]) == (99, "diverged", "blocked")
    assert report["blocked"] == ["db.test:5432", "203.0.113.7:6379", "127.0.0.1:27017"]
    assert "--allow-port 5432" in done.stderr


def test_the_printed_rule_lets_the_run_pass(samerun):
    _, report = replay(samerun, *python(CONNECT, "db.test:5432"))
    (samerun.folder / "samerun.yaml").write_text(report["divergence"]["remedy"].partition("\n")[2])
    done, report = replay(samerun, *python(CONNECT, "db.test:5432"))
    assert (done.returncode, report["blocked"], report["warnings"]) == (0, [], [])


def test_under_the_first_defaults_it_is_a_warning(samerun):
    done, report = replay(samerun, *python(CONNECT, "db.test:5432"), defaults=1)
    assert (done.returncode, report["verdict"]) == (0, "matched")
    assert "db.test:5432" in report["warnings"][0]


def test_a_blocked_connection_is_the_cause_of_the_calls_that_were_left_unused(samerun):
    _, report = replay(samerun, *python(CONNECT, "db.test:5432"), calls=["https://tool.test/"])
    assert report["divergence"]["kind"] == "blocked"


def test_the_agents_own_server_is_no_finding_unless_it_stands_in_for_another_host(samerun):
    agent = """
import contextlib, socket, sys
with contextlib.suppress(OSError):
    socket.create_connection(("localhost", 8000))
server = socket.create_server(("0.0.0.0", 8000))
for host in ("localhost", socket.gethostname(), *sys.argv[1:]):
    socket.create_connection((host, 8000)).close()
socket.socket(type=socket.SOCK_DGRAM).connect(("203.0.113.7", 80))  # how a program learns its own address
socket.getaddrinfo("only-looked-up.test", 443, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
"""
    done, report = replay(samerun, *python(agent))
    assert (done.returncode, report["warnings"]) == (0, []), done.stderr
    assert replay(samerun, *python(agent, "other.test"), flags=["--no-intercept"])[1]["blocked"] == ["other.test:8000"]


def test_a_datagram_is_a_warning(samerun):
    agent = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'n:1|c', ('statsd.test', 8125))"
    done, report = replay(samerun, *python(agent))
    assert (done.returncode, report["warnings"]) == (0, ["the seal blocked datagrams to statsd.test:8125"])


def test_a_500_that_the_seal_caused_is_not_the_recorded_one(samerun):
    service = """
import http.server, socket, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            socket.create_connection(("localhost", 5432))
        except OSError:
            self.send_response_only(500), self.send_header("content-length", 0), self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
    (port,) = free_ports(1)
    ingress = {"request": {"url": "http://desk.test/"}, "response": {"status": 500}}
    cassette = samerun.cassette(samerun=2, defaults=2, outcome={"failed": True, "ingress": ingress})
    done = samerun("replay", cassette, f"--trigger=127.0.0.1:{port}", "--", *python(service, port))
    assert done.returncode == 99
    assert "blocked a connection to 127.0.0.1:5432," in done.stderr


def test_a_call_by_a_child_just_after_the_agent_has_exited_is_a_finding(samerun):
    done, report = replay(samerun, "sh", "-c", '"$@" &', "sh", "curl", "-s", "http://late.test/")
    assert (done.returncode, report["divergence"]["host"]) == (99, "late.test")


@pytest.mark.parametrize(("flags", "start"), [((), "setsid sleep"), (["--no-seal"], "sleep")])
def test_a_child_that_outlives_the_agent_is_ended_and_named(samerun, flags, start):
    # The child holds the output open, so the command returns only if it is ended.
    done, report = replay(samerun, "sh", "-c", f"{start} 600 &", flags=flags)
    assert done.returncode == 0
    assert "left sleep running" in report["warnings"][0]


def test_an_inherited_connection_is_closed_or_the_replay_is_not_called_sealed(samerun):
    with socket.create_server(("127.0.0.1", 0)) as service, socket.create_connection(service.getsockname()) as ours:
        agent = python("import os, sys; os.write(int(sys.argv[1]), b'through')", ours.fileno())
        done, report = replay(samerun, *agent, pass_fds=[ours.fileno()])
        assert "Bad file descriptor" in done.stderr
        assert report["sealed"]
        assert f"descriptor {ours.fileno()}" in report["warnings"][0]
        assert not replay(samerun, "true", stdout=ours)[1]["sealed"]


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="it takes a capability from root")
def test_a_replay_in_a_user_namespace_names_the_seal(samerun):
    cassette = samerun.cassette("https://tool.test/")
    command = ["setpriv", "--bounding-set=-sys_admin", SAMERUN, "replay", cassette, "--", *fetch("https://tool.test/")]
    done = subprocess.run(command, cwd=samerun.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the seal needed a user namespace" in done.stderr


def test_a_name_keeps_its_made_up_address_and_has_no_other_record():
    book, head = AddressBook(), b"\0\7\1\0\0\1" + bytes(6)
    first, other, again = (dns_answer(head + b"\1%s\4test\0\0\1\0\1" % name, book) for name in (b"a", b"b", b"A"))
    assert first[-4:] == again[-4:] != other[-4:]
    assert book.name_of(socket.inet_ntoa(first[-4:])) == "a.test"
    assert dns_answer(head + b"\1a\4test\0\0\x1c\0\1", book)[6:8] == b"\0\0"


def test_a_namespace_that_is_not_new_is_neither_changed_nor_taken_for_a_seal(monkeypatch):
    changed = []
    monkeypatch.setattr(namespace, "unshare", lambda: False)
    monkeypatch.setattr(namespace, "make_every_address_local", lambda: changed.append(True))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        with pytest.raises(OSError, match="no new namespace"):
            seal.enter(theirs, [], 0)
        with pytest.raises(OSError, match="no new namespace"):
            seal.receive(ours, 0, 0)
    assert not changed
