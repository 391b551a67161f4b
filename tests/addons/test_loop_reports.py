"""What asyncio reports on the loop that the engine runs in reaches the user's terminal, with a traceback."""

import asyncio
import gc
import socket
import struct

from tests.harness.calls import run


def test_a_client_that_resets_is_not_reported_in_whatever_order_it_is_collected(proxies, caplog):
    gc.collect()  # what other tests left
    caplog.clear()
    with proxies.replaying(run()) as replay, socket.create_connection(("127.0.0.1", replay.port)) as connection:
        connection.sendall(b"CONNECT tool.test:443 HTTP/1.1\r\n\r\n")
        assert b" 200 " in connection.recv(1000)
        everything = gc.get_objects()
        gc.collect()  # reached through a list, objects are lined up in reverse
        del everything
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    gc.collect()
    assert "ConnectionResetError" not in caplog.text


def test_a_task_that_fails_is_still_reported(proxies, caplog):
    async def fail():
        raise ConnectionResetError

    async def forget():
        await asyncio.wait([asyncio.create_task(fail())])

    with proxies.replaying(run()):
        proxies.run(forget())
    gc.collect()
    assert "Task exception was never retrieved" in caplog.text
