"""A client whose stream has an event every 10 ms, and another process that makes a large call meanwhile.

bystander PORT CALL    prints the stream's longest gap. CALL is one of `large.CALLS`
"""

import base64
import http.client
import json
import multiprocessing
import os
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from benchmarks.programs import large

_AFTERWARD = 4.0  # seconds of listening after the call, in which it is stored


def _connected(port):
    context = ssl.create_default_context()
    if proxy := os.environ.get("HTTPS_PROXY"):
        link = http.client.HTTPSConnection(urlsplit(proxy).hostname, urlsplit(proxy).port, context=context)
        link.set_tunnel("localhost", port)
    else:
        link = http.client.HTTPSConnection("localhost", port, context=context)
    link.connect()
    link.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


def _download(port, path, body=None):
    link = _connected(port)
    link.request("POST", path, body, {"x-samerun-run": "large", "accept-encoding": "gzip"})
    answer = link.getresponse()
    while answer.read(1 << 16):
        pass
    assert answer.status == 200


def _websocket(port, number):
    link = _connected(port).sock
    link.sendall(
        b"GET /socket HTTP/1.1\r\nhost: localhost:%d\r\nupgrade: websocket\r\nconnection: upgrade\r\n"
        b"sec-websocket-version: 13\r\nsec-websocket-extensions: permessage-deflate\r\n"
        b"sec-websocket-key: %s\r\nx-samerun-run: large-%d\r\n\r\n" % (port, base64.b64encode(os.urandom(16)), number)
    )
    last = b""
    while not last.endswith(large.LAST_FRAME):
        data = link.recv(1 << 16)
        assert data
        last = last[-16:] + data
    return link


def _report(*runs):
    if proxy := os.environ.get("BENCHMARK_REPORT_TO"):
        for run in runs:
            for _ in range(240):  # each waits 5 s
                link = http.client.HTTPConnection(proxy)
                link.request("POST", f"/runs/{run}/end", b'{"failed": true}')
                if (answer := link.getresponse()).status != 202:
                    break
            receipt = json.loads(answer.read())
            assert receipt.get("kept") and not receipt.get("lost"), receipt


def _call(port, name, go):
    prompt = large.prompt() if name == "quoted" else None
    go.wait()
    if name == "websockets":
        with ThreadPoolExecutor(large.SOCKETS) as pool:
            links = list(pool.map(lambda number: _websocket(port, number), range(large.SOCKETS)))
        for link in links:  # only now, so that all twelve have been open at their full size
            link.close()
        time.sleep(0.5)
        _report("large-0")
    else:
        _download(port, f"/{name}", prompt)
        _report("large")
    time.sleep(0 if os.environ.get("BENCHMARK_REPORT_TO") else _AFTERWARD)


def main(port, name):
    forking = multiprocessing.get_context("fork")
    go = forking.Event()
    caller = forking.Process(target=_call, args=(port, name, go))
    caller.start()
    link = _connected(port)
    link.request("POST", "/events", None, {"x-samerun-run": "bystander"})
    stream, longest = link.getresponse(), 0.0
    stream.readline()
    last = time.monotonic()
    go.set()
    while caller.is_alive():
        assert stream.readline()
        now = time.monotonic()
        longest, last = max(longest, now - last), now
    print(json.dumps({"gap": longest}))
    return caller.exitcode


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2]))
