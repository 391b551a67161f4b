"""Takes each stub's connection, and gives its calls to an addon."""

import asyncio
import os
import re
import socket
from collections.abc import Mapping
from contextlib import closing, suppress

from samerun.agent import environment
from samerun.intercept.commands.process import StubProcess
from samerun.intercept.commands.script import Script
from samerun.intercept.commands.stub import FAILED, HEAD
from samerun.intercept.messages import LibraryMessage
from samerun_addons.exchange import Addon
from samerun_addons.tasks import Tasks
from samerun_cassettes.matching.matcher import Matcher

KIND = b"X"  # of the stub's message on the control socket, which holds its connection

_LAST_WORDS = 0.1  # seconds in which a process may end by itself once the agent has


def _matches(glob: str, line: bytes) -> bool:
    """As the library's own matching does."""
    parts = [re.escape(part).replace(rb"\?", b".") for part in os.fsencode(glob).split(b"*")]
    middle = b"".join(b"(?>.*?%s)" % part for part in parts[1:-1])
    pattern = parts[0] + middle + b".*" + parts[-1] if len(parts) > 1 else parts[0]
    return re.fullmatch(pattern, line, re.DOTALL) is not None


async def _frame(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    kind, size = HEAD.unpack(await reader.readexactly(HEAD.size))
    return kind, await reader.readexactly(size)


class Commands:
    def __init__(self, globs: Mapping[str, str], addon: Addon, matcher: Matcher | None = None) -> None:
        """`matcher` is the addon's, if that replays. Without one, the addon has to forward every call."""
        self._globs, self._addon = globs, addon
        self._script = Script(matcher) if matcher else None
        self._tasks = Tasks()

    def take(self, message: LibraryMessage) -> None:
        line = socket.socket(fileno=os.dup(message.descriptors[0]))
        message.reply()
        self._tasks.start(self._serve(line))

    async def close(self) -> None:
        await self._tasks.stop(_LAST_WORDS)

    async def _serve(self, line: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=line)

        def send(kind: bytes, data: bytes) -> None:
            if not writer.is_closing():
                writer.write(HEAD.pack(kind, len(data)) + data)

        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            words = (await _frame(reader))[1].split(b"\0")
            name = next((name for name, glob in self._globs.items() if _matches(glob, b" ".join(words))), None)
            if name is None:
                send(b"Q", b"%d" % FAILED)
                return
            arguments = [word.decode(errors="backslashreplace") for word in words]
            with closing(StubProcess(name, arguments, send, self._addon, self._script, environment.taken())) as process:
                try:
                    process.start()
                    while True:
                        process.hear(*await _frame(reader))
                        await writer.drain()
                except (ValueError, TypeError) as error:  # an event that was edited by hand
                    self._addon.fault(error)
