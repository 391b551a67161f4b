"""Looks up names and connects, so that a lookup that hangs delays only those who asked for that name.

asyncio gives all lookups a pool of a few threads. Here each has a thread of its own, which does not keep the process
alive. Those who ask for one name at about the same time share a lookup, so one bad name takes few threads however many
clients retry it, and one lost packet delays nobody who comes a moment later.
"""

import asyncio
import ipaddress
import socket
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

from samerun_addons.sockets import delays

Found = list[tuple[int, tuple[Any, ...]]]  # each address, after its family

MOST_LOOKUPS = 1000  # at once
_SHARED_FOR = 0.5  # seconds after a lookup began


class _Lookup(NamedTuple):
    began: float
    result: "Future[Found]"


_newest: dict[tuple[str | bytes, int], _Lookup] = {}  # of those that have not ended
_lock = threading.Lock()
_threads = threading.BoundedSemaphore(MOST_LOOKUPS)


def _look_up(host: str | bytes, port: int, lookup: _Lookup) -> None:
    found: Found | OSError
    try:
        found = [(family, at) for family, *_, at in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except Exception as error:  # such as a name that IDNA cannot encode
        found = error if isinstance(error, OSError) else OSError(str(error))
    with _lock:
        if _newest.get((host, port)) is lookup:
            del _newest[host, port]
    _threads.release()
    if isinstance(found, OSError):
        lookup.result.set_exception(found)
    else:
        lookup.result.set_result(found)


def _begin(host: str | bytes, port: int) -> _Lookup:
    if not _threads.acquire(blocking=False):
        raise socket.gaierror(socket.EAI_AGAIN, f"{MOST_LOOKUPS} other names are being looked up")
    lookup = _Lookup(time.monotonic(), Future())
    lookup.result.set_running_or_notify_cancel()  # so that one who gives up does not cancel it for the others
    try:
        threading.Thread(target=_look_up, args=(host, port, lookup), daemon=True).start()
    except RuntimeError as error:
        _threads.release()
        raise socket.gaierror(socket.EAI_AGAIN, str(error)) from error
    return lookup


def _as_written(host: str | bytes, port: int) -> Found:
    """An IP address needs no lookup, unless it names an interface."""
    if isinstance(host, bytes) or "%" in host:
        return []
    try:
        return [(socket.AF_INET if ipaddress.ip_address(host).version == 4 else socket.AF_INET6, (host, port))]
    except ValueError:
        return []


async def addresses(host: str | bytes, port: int = 0) -> Found:
    """Raises only OSError."""
    if found := _as_written(host, port):
        return found
    with _lock:
        lookup = _newest.get((host, port))
        if lookup is None or time.monotonic() - lookup.began > _SHARED_FOR:
            lookup = _newest[host, port] = _begin(host, port)
    return await asyncio.wrap_future(lookup.result)


async def _connect_to(family: int, address: tuple[Any, ...]) -> socket.socket:
    sock = socket.socket(family)
    try:
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, address)
    except BaseException:
        sock.close()
        raise
    delays.send_at_once(sock)
    return sock


async def connect(host: str, port: int) -> socket.socket:
    """Tries each of the host's addresses in turn, and fails in asyncio's words."""
    errors: dict[str, OSError] = {}
    for family, address in await addresses(host, port):
        try:
            return await _connect_to(family, address)
        except OSError as error:
            errors[str(error)] = error
    if len(errors) == 1:
        raise errors.popitem()[1]
    raise OSError(f"Multiple exceptions: {', '.join(errors)}")


async def streams(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    return await asyncio.open_connection(sock=await connect(host, port))
