"""What happens in the agent's process before the agent's own code runs. Every way to start one calls `prepare`.

A fork copies every lock but only the thread that forked, so Python may not run after one while other threads exist.
`prepare` is Python, and is therefore reached in one of three ways, each from a process that has a single thread:

    preexec_fn    samerun itself, before it has started a thread: `record`, `replay`, `fork` and `doctor`
    a trampoline  a fresh interpreter that runs `main` and then becomes the agent: `record --store`
    a zygote      a small process that forks each agent of a suite, with or without `--preload`

The last two get their `Setup` as a line of JSON on a socket. They write to it why they failed, or close it unwritten.

This file and those that it imports use only the standard library: `--preload` runs them in the agent's interpreter.
"""

import ctypes
import errno
import json
import os
import resource
import signal
import socket
import sys
from typing import NoReturn, TypedDict

from samerun.agent import mounts, seal

UNPREPARED = b"unprepared"  # any other failure is the errno with which the command could not be run

_ON_PARENT_DEATH = 1
_LIBC = ctypes.CDLL(None)


class Setup(TypedDict):
    """Plain data, since it may travel as JSON."""

    command: "list[str]"
    variables: "dict[str, str]"
    folder: "str | None"
    ports: "list[int]"
    control: str  # the name of the library's socket, if the agent has the library
    mounts: "mounts.Mounts | None"
    descriptors: "int | None"  # the soft limit to go back to
    parent: "int | None"  # the process that the agent must not outlive


def prepare(setup: Setup, channel: "socket.socket | None") -> None:
    """With a channel the process is sealed, and the sockets that were made inside go out through it."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if channel:
        seal.enter(channel, setup["ports"], setup["control"])
    if setup["mounts"]:
        mounts.enter(setup["mounts"])
    if setup["descriptors"] is not None:
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (setup["descriptors"], hard))
    if setup["parent"] is not None:
        _end_with(setup["parent"])  # last, since a change of credentials would undo it


def _end_with(parent: int) -> None:
    """Linux sends the signal when the *thread* that forked ends, so only a main thread may start an agent."""
    if sys.platform.startswith("linux"):
        _LIBC.prctl(_ON_PARENT_DEATH, signal.SIGKILL)
    if os.getppid() != parent:  # it has died already
        os._exit(1)


def send_setup(line: socket.socket, setup: Setup, channel: "socket.socket | None") -> bytes:
    """samerun's side of `receive_setup`. Waits for the agent to start, and gives the failure, if there is one."""
    socket.send_fds(line, [b"!"], [channel.fileno()] if channel else [])
    line.sendall(json.dumps(setup).encode() + b"\n")
    return line.recv(64)


def receive_setup(line: socket.socket) -> Setup:
    """Returns once this process is prepared."""
    try:
        _, descriptors, _, _ = socket.recv_fds(line, 1, 1)
        with line.makefile("rb") as file:
            setup: Setup = json.loads(file.readline())
        channel = socket.socket(fileno=descriptors[0]) if descriptors else None
        prepare(setup, channel)
    except (OSError, ValueError):
        _fail(line, UNPREPARED)
    if channel:
        channel.close()
    return setup


def execute(line: socket.socket) -> NoReturn:
    """Becomes the command that the line names, with no trace of this interpreter."""
    line.set_inheritable(False)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the agent would inherit that
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    setup = receive_setup(line)
    try:
        if setup["folder"]:
            os.chdir(setup["folder"])
        os.execvpe(setup["command"][0], setup["command"], setup["variables"])
    except OSError as error:
        _fail(line, b"%d" % (error.errno or errno.EINVAL))
    except ValueError:  # an empty name, or a null byte
        _fail(line, b"%d" % errno.EINVAL)


def _fail(line: socket.socket, why: bytes) -> NoReturn:
    try:
        line.sendall(why)
    finally:
        os._exit(1)


def main() -> None:
    execute(socket.socket(fileno=int(sys.argv[-1])))
