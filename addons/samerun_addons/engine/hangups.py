"""Tells a client that has gone from one that has only finished sending, and still waits for its answer.

Both send the same FIN. They differ in what they do with the next byte: a closed socket answers it with a reset. So one
byte is sent as TCP's urgent data, which a client that still reads does not get in its stream. A second would turn the
first into ordinary data, so a connection is probed once at most.
"""

import asyncio
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress

# A relay between us and the client may swallow the probe. A FIN this long after the request is taken for a timeout.
_HALF_CLOSE_WITHIN = 1.0
_LONGEST_PAUSE = 0.1


def has_finished_sending(client: socket.socket) -> bool:
    """Whether its FIN has come, even behind data that has not been read. Only Linux can tell."""
    poll = select.poll()
    poll.register(client, getattr(select, "POLLRDHUP", 0))
    return bool(poll.poll(0))


def is_reset(client: socket.socket) -> bool:
    try:
        with client.dup() as current:
            current.getpeername()
    except OSError:
        return True
    return False


async def outlast_half_close(client: socket.socket, owed_since: Callable[[], float | None]) -> None:
    """For a client whose FIN has just been read. Returns when it is owed no answer, or has turned out to be gone."""
    asked_at = owed_since()
    if asked_at is None or time.monotonic() - asked_at > _HALF_CLOSE_WITHIN:
        return
    with suppress(OSError), client.dup() as probe:
        probe.send(b"\n", socket.MSG_OOB)
    pause = 0.001
    while owed_since() is not None and not is_reset(client):
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
