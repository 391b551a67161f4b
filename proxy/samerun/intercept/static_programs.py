"""Finds out whether a program that the library cannot reach, a static one or Go's, goes round the proxy.

Its sockets are looked at while it lives: often at first, then seldom, and whenever the proxy accepts a connection. A
look can miss a short connection, so each file ends as one of these:

| What was seen of it | Noted as |
|---|---|
| A connection to anything but samerun or the agent's own server | `bypass`, with the address |
| Only connections to those | Nothing |
| No connection, and the file has an HTTP client | `static`: it may have made one |
| No connection, and it has none | Nothing |

A build starts thousands of programs, so any other program costs one `stat`.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from samerun.intercept import binaries, proc
from samerun.intercept.attempts import Attempts

_OFTEN, _SELDOM, _YOUNG = 0.01, 0.1, 1.0  # seconds
_MOST_WATCHED = 64
_DNS = 53


@dataclass
class _Process:
    path: str
    since: float
    judged: set[int] = field(default_factory=set)  # the inodes of its sockets


@lru_cache(maxsize=4096)
def _is_out_of_reach(path: str, changed_at: int) -> bool:
    return binaries.is_out_of_reach(path)


@lru_cache(maxsize=4096)
def _has_http_client(path: str, changed_at: int) -> bool:
    return binaries.has_http_client(path)


@lru_cache(maxsize=4096)
def _on_path(name: str) -> str | None:
    return shutil.which(name)


class StaticPrograms:
    def __init__(self, attempts: Attempts, samerun_ports: Collection[int]) -> None:
        self._attempts, self._samerun_ports = attempts, samerun_ports
        self._watched: dict[int, _Process] = {}
        self._ran: dict[str, int] = {}  # each file, and when it was changed
        self._seen_connected: set[str] = set()
        self._listening: set[int] = set()
        self._timer: asyncio.TimerHandle | None = None

    def started(self, pid: int, file: str) -> None:
        """`file` is as it was given to exec, which the process may not have finished yet."""
        path = file
        if "/" not in file:
            path = _on_path(file) or proc.link(pid, "exe")
        elif not file.startswith("/"):
            path = os.path.join(proc.link(pid, "cwd"), file)
        with suppress(OSError, ValueError):
            changed_at = os.stat(path).st_ctime_ns
            if _is_out_of_reach(path, changed_at):
                self._watch(pid, os.path.realpath(path), changed_at)

    def _watch(self, pid: int, path: str, changed_at: int) -> None:
        self._ran[path] = changed_at
        if len(self._watched) < _MOST_WATCHED and proc.link(pid, "exe"):
            self._watched[pid] = _Process(path, time.monotonic())
            self._timer = self._timer or asyncio.get_running_loop().call_later(_OFTEN, self._tick)

    def _tick(self) -> None:
        self.look()
        for pid in list(self._watched):  # the library does not hear of what these start
            for child in set(proc.children(pid)) - set(self._watched):
                if file := proc.link(child, "exe"):
                    self.started(child, file)
        self._timer = None
        if self._watched:
            is_young = any(time.monotonic() - process.since < _YOUNG for process in self._watched.values())
            self._timer = asyncio.get_running_loop().call_later(_OFTEN if is_young else _SELDOM, self._tick)

    def look(self) -> None:
        for pid, process in list(self._watched.items()):
            file = proc.link(pid, "exe")
            if file.removesuffix(" (deleted)") == process.path:
                self._look_at(pid, process)
            elif not file or time.monotonic() - process.since > _YOUNG:  # it has ended, or become another program
                del self._watched[pid]

    def _look_at(self, pid: int, process: _Process) -> None:
        new = proc.tcp_inodes(pid) - process.judged
        sockets = [one for one in proc.tcp_sockets(pid) if one.inode in new] if new else []
        self._listening.update(one.local[1] for one in sockets if one.is_listening)
        for one in sockets:
            process.judged.add(one.inode)
            address = self._attempts.address(*one.peer)
            if one.local[1] in self._listening or address.port == _DNS:
                continue
            self._seen_connected.add(process.path)
            is_near = address.is_local and (address.port in self._samerun_ports or address.port in self._listening)
            if not (is_near or self._attempts.is_own(address)):
                self._attempts.note("bypass", str(address.plain), os.path.basename(process.path))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def note_unseen(self) -> None:
        """This reads whole files, so it is left until the run has ended."""
        for path, changed_at in self._ran.items():
            if path not in self._seen_connected and _has_http_client(path, changed_at):
                self._attempts.note("static", os.path.basename(path))
