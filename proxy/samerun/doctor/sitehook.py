"""Runs as `sitecustomize` in the agent's Python processes, and notes where they connect, and with which client.

The agent's interpreter may be older than samerun's, so this file uses only the standard library of Python 3.8.
"""

import contextlib
import os
import sys

LOG = "direct.log"

_FOLDER = os.path.dirname(__file__)
# Each of these may run on top of those after it.
_CLIENTS = ("botocore", "requests", "httpx", "httpx2", "aiohttp", "urllib3", "urllib")


def _client() -> str:
    names = set()
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        names.add(str(frame.f_globals.get("__name__")).partition(".")[0])
    for name in _CLIENTS:
        if name in names:
            return name
    # asyncio looks names up in a thread and connects in a task, where the caller is on no stack.
    is_async = names & {"asyncio", "concurrent"}
    return next((name for name in ("aiohttp", "httpx2", "httpx") if is_async and name in sys.modules), "")


def _note(event: str, arguments: "tuple[object, ...]") -> None:
    if event not in ("socket.getaddrinfo", "socket.connect"):
        return
    address = arguments if event == "socket.getaddrinfo" else arguments[1]
    if not (isinstance(address, tuple) and address[0] and isinstance(address[0], (str, bytes)) and address[1]):
        return
    host, port = os.fsdecode(address[0]), address[1]
    if os.environ.get("SAMERUN_DOCTOR_PROXY") != f"http://{host}:{port}":
        with contextlib.suppress(OSError, ValueError), open(os.path.join(_FOLDER, LOG), "a", encoding="utf-8") as log:
            log.write(f"{host}\t{port}\t{_client()}\n")


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.addaudithook(_note)
    _run_the_one_that_this_hides()
