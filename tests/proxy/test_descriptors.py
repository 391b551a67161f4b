"""Commands under a low limit on open files."""

import resource
import socket
import ssl
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx

from tests.harness.commands import python, until

HARD = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
SOFT = "import resource; print('soft', resource.getrlimit(resource.RLIMIT_NOFILE)[0], flush=True)"
PARALLEL = f"""{SOFT}
import sys, urllib.request
from concurrent.futures import ThreadPoolExecutor
opener = urllib.request.build_opener()
print(sum(ThreadPoolExecutor(60).map(lambda _: opener.open(sys.argv[1], timeout=30).status == 200, range(60))))
"""


def limited(soft, hard):
    """The first words of a command that runs under these limits."""
    return ["sh", "-c", f'ulimit -Sn {soft}; ulimit -Hn {hard}; exec "$@"', "sh"]


def test_record_is_not_bound_by_the_soft_limit_and_the_agent_is(samerun, services):
    all_are_open = threading.Barrier(60, timeout=20)
    services.routes["/"] = lambda handler: (all_are_open.wait(), handler.reply())
    done = samerun(
        "record", "-o", "run.cassette", "--", *python(PARALLEL, "http://tool.test/"), under=limited(100, HARD)
    )
    assert (done.returncode, done.stdout) == (0, "soft 100\n60\n"), done.stderr


def test_the_agents_of_a_suite_and_what_prepares_for_them_keep_the_soft_limit(samerun):
    cassettes = [samerun.cassette(name=f"{name}.yaml") for name in "ab"]
    note = f"ulimit -Sn >> {samerun.folder}/limits"
    done = samerun("test", *cassettes, "--before", note, "--", "sh", "-c", note, under=limited(100, HARD))
    assert done.returncode == 0, done.stdout + done.stderr
    assert (samerun.folder / "limits").read_text().split() == ["100"] * 4


def test_at_the_hard_limit_new_clients_are_refused_with_one_line_and_the_rest_goes_on(samerun, services):
    proxy = samerun.serve("record", "--store=store", "--spool=spool", under=limited(128, 128))
    address = ("127.0.0.1", urlsplit(proxy.url).port)
    trust = ssl.create_default_context(cafile=proxy.certificate)
    with ExitStack() as clients:
        statuses, tunnels = [], []
        for _ in range(200):
            tunnels.append(sock := clients.enter_context(socket.create_connection(address, 20)))
            sock.sendall(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % services.port)
            statuses.append(sock.recv(1000)[9:12])
        assert statuses == [b"200"] * 32 + [b"503"] * 168
        for sock in tunnels[:32]:
            sock.sendall(b"GET / HTTP/1.1\r\nhost: tool.test\r\n\r\n")
        assert [sock.recv(1000)[9:12] for sock in tunnels[:32]] == [b"200"] * 32
        assert httpx.get(f"{proxy.url}/health").status_code == 200
        assert httpx.get("http://tool.test/", proxy=proxy.url).status_code == 503
    until(lambda: httpx.get("http://tool.test/", proxy=proxy.url).status_code == 200)
    assert httpx.get("https://tool.test/", proxy=proxy.url, verify=trust).status_code == 200
    proxy.terminate()
    assert proxy.wait(30) == 0
    assert (proxy.log().count("limit of 128 open files"), "Traceback" in proxy.log()) == (1, False)
