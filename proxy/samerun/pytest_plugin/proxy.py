"""The engine in a thread of the test process. It keeps one port, so a client that one test built serves the next."""

import asyncio
import socket
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import pytest

from samerun.agent import environment
from samerun.pytest_plugin.guard import Guard
from samerun_addons.engine.server import Engine, Listening
from samerun_addons.exchange import Addon
from samerun_addons.refuse_all import RefuseAll
from samerun_addons.upstream import Upstream

_BETWEEN_TESTS = (
    "this client was built during a test marked `samerun`, and still points at its proxy; "
    "mark this test too, or build a new client"
)


class Proxy:
    def __init__(self) -> None:
        self.certificate = environment.user_certificate()
        self._offline = Engine(self.certificate.parent)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.port: int = self._listener.getsockname()[1]
        self.guard = Guard(("127.0.0.1", self.port))
        self._listening: Listening | None = None
        self._loop = asyncio.SelectorEventLoop()  # not the suite's policy, which may be uvloop's
        self._loop.set_default_executor(ThreadPoolExecutor(initializer=self.guard.exempt_this_thread))
        self._loop.call_soon(self.guard.exempt_this_thread)
        self._thread = threading.Thread(target=self._loop.run_forever, name="samerun", daemon=True)
        self._thread.start()

    def serve(self, addon: Addon, upstream: Upstream | None, on_untrusted: Callable[[str], None]) -> None:
        engine = Engine(self.certificate.parent, upstream) if upstream else self._offline
        self._run(self._switch(engine, addon, on_untrusted=on_untrusted))

    def rest(self, then: Callable[[], None]) -> None:
        """Hangs up on the addon's clients, and calls `then` in the addon's own thread."""

        async def rest() -> None:
            await self._switch(self._offline, RefuseAll("samerun_error", "No samerun test is running", _BETWEEN_TESTS))
            then()

        self._run(rest())

    @contextmanager
    def on_real_time(self) -> Iterator[None]:
        """freezegun stops every thread's clock. Here that would expire certificates, and no wait would ever end."""
        api = sys.modules.get("freezegun.api")
        with pytest.MonkeyPatch.context() as patch:
            if asks := getattr(api, "_should_use_real_time", None):
                # It looks a fixed number of frames up the stack, and this adds one.
                patch.setattr(api, "call_stack_inspection_limit", getattr(api, "call_stack_inspection_limit", 0) + 1)
                patch.setattr(
                    api, "_should_use_real_time", lambda: threading.get_ident() == self._thread.ident or asks()
                )
            yield

    def close(self) -> None:
        if self._listening:
            self._run(self._listening.close(linger=0))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._listener.close()

    async def _switch(self, engine: Engine, addon: Addon, **setup: Any) -> None:
        if self._listening:
            await self._listening.close()
        self._listening = await engine.listen(self._listener.dup(), addon, **setup)

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()
