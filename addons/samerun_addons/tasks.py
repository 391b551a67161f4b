"""Work that runs beside the code that started it."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks:
    """Holds each task until it has ended, which the event loop does not."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def stop(self, patience: float = 0.0) -> None:
        """Cancels those that have not ended within so many seconds, and waits for them."""
        if self._running and patience:
            await asyncio.wait(self._running, timeout=patience)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
