"""Stands in for a command: `python -IS stub.py OURS CONTROL FILE ARGUMENT...`. It imports nothing of samerun's.

It speaks to samerun in frames, each a kind, a length and data.

| From samerun | | From here | |
|---|---|---|---|
| `S` | Start the real tool, with this input first | `a` | The arguments |
| `R` | Read this much input | `i`, `r` | Input; the end of one `R` |
| `G` | Read all input as it comes | `c` | The input has ended |
| `I`, `C` | Give the tool this input; end its input | `1`, `2` | The tool wrote this |
| `1`, `2` | Write this | `s` | A signal came |
| `Q` | Exit with this code, or minus this signal | `x` | The tool exited |

Input may be shared with the parent, as in a shell's `while read` loop. So it is only looked at, and is taken once the
tool has read its copy. If samerun goes away, a real tool carries on unrecorded.
"""

import ctypes
import fcntl
import json
import os
import queue
import select
import signal
import socket
import stat
import struct
import sys
import termios
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

HEAD = struct.Struct("!cI")
FAILED = 99

_PAGE = 4096
_CHUNK = 1 << 16
_PATIENCE = 5.0  # seconds for which input that has begun may pause, where it differs from the recording's
_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_SET_PARENT_DEATH_SIGNAL = 1
_LIBC = ctypes.CDLL(None, use_errno=True)


def _write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _start(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _exit(code: int) -> NoReturn:
    if code < 0:
        _LIBC.signal(-code, 0)  # the default action; Python's own call is for the main thread only
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    os._exit(code if code >= 0 else 128 - code)


def _environment(ours: dict[str, int], users: dict[str, str]) -> dict[bytes, bytes]:
    """As the agent gave it, with the user's value or none for each variable that still has samerun's."""
    with open("/proc/self/environ", "rb") as file:  # os.environ has what Python added as it started
        given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry[:1] not in b"=")
    inherited = [name for name, mark in ours.items() if zlib.crc32(given.get(name.encode(), b"")) == mark]
    for name in inherited:
        given.pop(name.encode(), None)
    for name, value in users.items():
        if name in inherited or (name not in ours and "HTTPS_PROXY" in inherited):
            given.setdefault(name.encode(), os.fsencode(value))
    preloaded = given.pop(b"LD_PRELOAD", b"").replace(b" ", b":").split(b":")
    if theirs := b":".join(one for one in preloaded if one and not one.endswith(b"/libsamerun.so")):
        given[b"LD_PRELOAD"] = theirs
    return given


class Input:
    """Standard input. A terminal or a device is not looked at: a real tool reads that for itself."""

    def __init__(self) -> None:
        mode = os.fstat(0).st_mode
        self.is_file, self._is_pipe = stat.S_ISREG(mode), stat.S_ISFIFO(mode)
        self._socket = socket.socket(fileno=0) if stat.S_ISSOCK(mode) else None
        self.is_stream = self._is_pipe or self._socket is not None
        self._copy = os.pipe()

    def look(self, most: int, patience: float | None = None) -> bytes:
        """The next bytes, which stay where they are. Empty at the end, or when the patience has run out."""
        with suppress(OSError):
            if self.is_file:
                return os.pread(0, most, os.lseek(0, 0, os.SEEK_CUR))
            if self.is_stream and select.select([0], [], [], patience)[0]:
                if self._socket:
                    return self._socket.recv(most, socket.MSG_PEEK)
                size = _LIBC.tee(0, self._copy[1], ctypes.c_size_t(most), 0)
                return os.read(self._copy[0], size) if size > 0 else b""
        return b""


class Stub:
    def __init__(self, ours: dict[str, int], line: socket.socket, file: str, arguments: list[str]) -> None:
        self._ours, self._line, self._file, self._arguments = ours, line, file, arguments
        self._input = Input()
        self._sending, self._reading = threading.Lock(), threading.RLock()
        self._tool = 0  # its process id
        self._exit_code: int | None = None
        self._to_tool: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # empty bytes end its input
        self._pipe: tuple[int, int] | None = None  # the tool's input
        self._offered = 0  # bytes that were copied into that pipe, and are still in standard input too
        self._file_at: int | None = None
        self._is_greedy = self._is_relaying = self._is_alone = False
        self._broken: set[int] = set()
        self._caught = [one for one in _SIGNALS if signal.getsignal(one) != signal.SIG_IGN]
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._caught)

    def serve(self) -> NoReturn:
        self._tell(b"a", b"\0".join(map(os.fsencode, self._arguments)))
        _start(self._pass_signals)
        with suppress(OSError, struct.error), self._line.makefile("rb") as frames:
            while True:
                kind, size = HEAD.unpack(frames.read(HEAD.size))
                self._obey(kind, frames.read(size))
        self._is_alone = True
        if not self._tool:
            _exit(FAILED)
        if self._exit_code is not None:
            _exit(self._exit_code)
        if not self._is_relaying:
            self._to_tool.put(b"")
        while True:
            signal.pause()

    def _obey(self, kind: bytes, data: bytes) -> None:
        if kind in b"12":
            self._output(int(kind), data)
        elif kind == b"S":
            options, _, first = data.partition(b"\n")
            self._run(first, **json.loads(options))
        elif kind == b"R":
            _start(self._read, *json.loads(data))
        elif kind == b"G":
            self._is_greedy = True
            if not self._tool:
                _start(self._read_all)
        elif kind in b"IC":
            self._to_tool.put(data)
        elif kind == b"Q":
            _exit(int(data))

    def _tell(self, kind: bytes, data: bytes = b"") -> bool:
        with self._sending, suppress(OSError):
            self._line.sendall(HEAD.pack(kind, len(data)) + data)
            return not self._is_alone
        return False

    def _output(self, descriptor: int, data: bytes) -> None:
        try:
            _write(descriptor, data)
        except OSError:
            self._broken.add(descriptor)

    def _pass_signals(self) -> None:
        while True:
            found = signal.sigwaitinfo(self._caught)
            self._tell(b"s", b"%d" % found.si_signo)
            if self._tool and self._exit_code is None and found.si_pid:  # a terminal's has reached the tool too
                os.kill(self._tool, found.si_signo)

    def _read(self, lines: int, tail: int, to_end: bool, waits: bool) -> None:
        """Takes that many lines and then `tail` bytes, and with `to_end` whatever follows."""
        while lines or tail or to_end:
            is_owed = bool(lines or tail)
            data = self._input.look(_CHUNK, None if waits or (is_owed and to_end) else _PATIENCE)
            if not data:
                break
            size, waits = 0, False
            while lines and size < len(data):
                end = data.find(b"\n", size) + 1
                size, lines = end or len(data), lines - bool(end)
            more = min(tail, len(data) - size)
            size, tail = size + more, tail - more
            self._tell(b"i", os.read(0, len(data) if to_end else size))
        self._tell(b"r")

    def _read_all(self) -> None:
        while data := self._input.look(_CHUNK):
            self._tell(b"i", os.read(0, len(data)))
        self._tell(b"c")

    def _run(self, first: bytes, users: dict[str, str], relays: bool) -> None:
        """With `relays` the tool goes on to read standard input. Without, it has only what samerun gives it."""
        self._is_relaying = relays
        if relays and self._input.is_file:
            self._file_at = os.lseek(0, 0, os.SEEK_CUR)
            os.lseek(0, -len(first), os.SEEK_CUR)
        elif self._input.is_stream or not relays:
            self._pipe = os.pipe()
            fcntl.fcntl(self._pipe[1], fcntl.F_SETPIPE_SZ, _PAGE)  # it can then be written to only when it is empty
        is_merged = os.path.sameopenfile(1, 2) and not (os.isatty(1) or stat.S_ISREG(os.fstat(1).st_mode))
        outputs = {1: os.pipe()} if is_merged else {1: os.pipe(), 2: os.pipe()}
        ends = {1: outputs[1][1], 2: outputs[max(outputs)][1]} | ({0: self._pipe[0]} if self._pipe else {})
        environment = _environment(self._ours, users)
        if not (tool := os.fork()):
            self._become_tool(ends, environment)
        self._tool = tool
        for _, end in outputs.values():
            os.close(end)
        if self._pipe:
            _start(self._relay_input if relays else self._give_input, self._pipe[1], first)
        _start(self._relay_output, {pipe[0]: descriptor for descriptor, pipe in outputs.items()})

    def _become_tool(self, ends: dict[int, int], environment: dict[bytes, bytes]) -> NoReturn:
        try:
            _LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
            for descriptor, end in ends.items():
                os.dup2(end, descriptor)
            for number in (signal.SIGPIPE, signal.SIGXFSZ, *self._caught):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
            # A parent that searches PATH itself has got no further than its first guess.
            is_guess = os.path.basename(self._file) == self._arguments[0] and not os.access(self._file, os.X_OK)
            os.execvpe(self._arguments[0] if is_guess else self._file, self._arguments, environment)
        except OSError as error:
            os.write(2, os.fsencode(f"{self._arguments[0]}: {error.strerror}\n"))
            os._exit(127 if isinstance(error, FileNotFoundError) else 126)
        finally:
            os._exit(126)

    def _give_input(self, pipe: int, first: bytes) -> None:
        _write(pipe, first)
        while data := self._to_tool.get():
            _write(pipe, data)
        os.close(pipe)

    def _relay_input(self, pipe: int, first: bytes) -> None:
        _write(pipe, first)
        while not self._is_greedy:
            select.select([], [pipe], [])
            self._take_what_was_read()
            if not (data := self._input.look(_PAGE)):
                break
            with self._reading:
                self._offered = os.write(pipe, data)
        if self._is_greedy:  # a server's requests are timed as they are sent, however late it reads them
            select.select([], [pipe], [])
            self._take_what_was_read()
            while data := self._input.look(_CHUNK):
                self._tell(b"i", data := os.read(0, len(data)))
                _write(pipe, data)
        self._tell(b"c")
        os.close(pipe)

    def _take_what_was_read(self) -> None:
        with self._reading:
            if self._pipe and self._offered:
                (unread,) = struct.unpack("i", fcntl.ioctl(self._pipe[0], termios.FIONREAD, bytes(4)))
                if size := self._offered - unread:
                    self._offered = unread
                    self._tell(b"i", os.read(0, size))
            elif self._file_at is not None:
                at = os.lseek(0, 0, os.SEEK_CUR)
                while data := os.pread(0, max(min(at - self._file_at, _CHUNK), 0), self._file_at):
                    self._file_at += len(data)
                    self._tell(b"i", data)
                    if self._file_at == os.fstat(0).st_size:
                        self._tell(b"c")

    def _relay_output(self, pipes: dict[int, int]) -> None:
        """Ends with the tool, though a process that it left may hold its pipes."""
        ended, tell_ended = os.pipe()

        def wait() -> None:
            os.waitid(os.P_PID, self._tool, os.WEXITED | os.WNOWAIT)  # its id stays its own, for a late signal
            os.close(tell_ended)

        _start(wait)
        while ready := [one for one in select.select([*pipes, ended], [], [])[0] if one != ended]:
            for pipe in ready:
                data = b"" if pipes[pipe] in self._broken else os.read(pipe, _CHUNK)
                self._take_what_was_read()
                if not data:
                    os.close(pipe)
                    del pipes[pipe]
                elif not self._tell(b"%d" % pipes[pipe], data):
                    self._output(pipes[pipe], data)
        self._take_what_was_read()
        self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._tool, 0)[1])
        if not self._tell(b"x", b"%d" % self._exit_code):
            _exit(self._exit_code)


def main() -> None:
    ours, control, file, *arguments = sys.argv[1:]
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # a closed standard descriptor must not become a socket
        os.set_inheritable(spare, True)
    line, theirs = socket.socketpair()
    try:
        with theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as first:
            first.connect(f"\0{control}")
            socket.send_fds(first, [b"X"], [theirs.fileno()])
    except OSError:
        print(f"samerun has ended, so {arguments[0]} is not run", file=sys.stderr)
        sys.exit(FAILED)
    Stub(json.loads(ours), line, file, arguments).serve()


if __name__ == "__main__":
    main()
