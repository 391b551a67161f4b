"""Prints the median seconds of an exec and of a connection. Arguments: an HTTP service's port, and a count."""

import json
import os
import socket
import statistics
import sys
import time

PORT, COUNT = map(int, sys.argv[1:])


def execute():
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn("/bin/true", ["true"], os.environ), 0)
    assert status == 0
    return time.perf_counter() - started


def turned():
    """To the answer, since much of the work comes after `connect` has returned. With no library it asks the proxy."""
    through, target = PORT, "/"
    if "SAMERUN_LIBRARY" not in os.environ:
        through, target = int(os.environ["HTTP_PROXY"].rpartition(":")[2]), f"http://127.0.0.1:{PORT}/"
    started = time.perf_counter()
    with socket.socket() as client:
        client.connect(("127.0.0.1", through))
        client.sendall(f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1:{PORT}\r\n\r\n".encode())
        answer = b""
        while not answer.endswith(b"ok"):
            answer += (more := client.recv(4096))
            assert more, answer
        return time.perf_counter() - started


def direct():
    """To the agent's own server."""
    started = time.perf_counter()
    with socket.socket() as client:
        client.connect(own.getsockname())
        seconds = time.perf_counter() - started
    own.accept()[0].close()
    return seconds


with socket.create_server(("127.0.0.1", 0)) as own:
    kinds = (turned, direct, execute)  # the first call waits for the proxy to load
    print(json.dumps({kind.__name__: statistics.median(kind() for _ in range(COUNT)) for kind in kinds}))
