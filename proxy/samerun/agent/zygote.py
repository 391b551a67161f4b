"""A process with one thread that forks a fresh agent for each request. `forkserver` and `preload` start it.

    zygote.py CONTROL                  each child executes a command
    zygote.py CONTROL PATH MODULE...   the modules are imported once, and each child runs Python code

With modules it runs under the agent's interpreter, where samerun may not be installed, so it uses only the
standard library.
"""

import ctypes
import gc
import importlib
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from types import ModuleType


def _serve(control: socket.socket) -> "list[int]":
    """Returns only in a forked child, with the descriptors of its job."""
    jobs: dict[int, int] = {}

    def report_exits(*_: object) -> None:
        for pid in list(jobs):
            try:
                ended, status = os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:  # a second exit has interrupted this handler, and its own has reported it
                continue
            if ended:
                with suppress(OSError), open(jobs.pop(pid), "w") as job:  # samerun may have gone
                    print(os.waitstatus_to_exitcode(status), file=job)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    signal.signal(signal.SIGCHLD, report_exits)
    while True:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        _, descriptors, _, _ = socket.recv_fds(control, 1, 4)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if not descriptors:
            os._exit(0)
        pid = os.fork()
        if pid == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            control.close()
            for other in jobs.values():
                os.close(other)
            return descriptors
        os.setpgid(pid, pid)
        os.write(descriptors[0], b"%d\n" % pid)
        jobs[pid] = descriptors[0]
        for descriptor in descriptors[1:]:
            os.close(descriptor)


def _fork_agents(control: socket.socket) -> socket.socket:
    """Returns only in a forked child, with the line on which its setup comes."""
    status, line, out, err = _serve(control)
    os.dup2(out, 1)
    os.dup2(err, 2)
    for descriptor in (status, out, err):
        os.close(descriptor)
    return socket.socket(fileno=line)


def _import_child(here: str) -> ModuleType:
    """From this very samerun, and with no trace: the agent may have none, or another."""
    before = dict(sys.modules)
    package = sys.modules["samerun"] = ModuleType("samerun")
    package.__path__ = [os.path.dirname(here)]
    child = importlib.import_module("samerun.agent.child")
    for name in [name for name in sys.modules if name.partition(".")[0] == "samerun"]:
        del sys.modules[name]
    sys.modules.update(before)
    return child


def _run(arguments: "list[str]") -> None:
    """Does what `python ARGUMENTS` would."""
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        main = sys.modules["__main__"] = ModuleType("__main__")
        exec(compile(arguments[1], "<string>", "exec"), vars(main))
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def _main() -> None:
    control, preloading = socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]
    here = os.path.dirname(os.path.realpath(__file__))
    if preloading and sys.path[0] == here:
        sys.path[0] = preloading[0]
    child = _import_child(here)
    for module in preloading[1:]:
        importlib.import_module(module)
    gc.freeze()  # a child that collected these would copy every page that they lie on
    if not preloading:
        child.execute(_fork_agents(control))
    sys.stdout.flush()
    control.send(b"!")
    with _fork_agents(control) as line:
        setup = child.receive_setup(line)
    os.environ.update(setup["variables"])
    if setup["command"][0] != "-c" and setup["mounts"]:  # what it imports from here on is the workspace's
        script = os.path.dirname(os.path.realpath(setup["command"][0]))
        sys.path[0] = os.getcwd() if setup["command"][0] == "-m" else script
        importlib.invalidate_caches()
    if load_settings := getattr(ctypes.CDLL(None), "samerun_load_settings", None):
        load_settings()
    _run(setup["command"])


if __name__ == "__main__":
    _main()
