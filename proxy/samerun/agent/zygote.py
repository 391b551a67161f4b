"""Imports modules once, then forks a fresh agent for each request. See `preload`, which starts it.

It runs under the agent's interpreter, where samerun may not be installed, so it uses only the standard library.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
from typing import Any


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
                with open(jobs.pop(pid), "w") as job:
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


def _become_agent(seal: "dict[str, Any]", job: int, out: int, err: int, channel: int = -1) -> "list[str]":
    with open(job) as file:
        arguments, variables, ports, spares = json.loads(file.readline())
    for descriptor, standard in ((out, 1), (err, 2)):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    if channel >= 0:
        with socket.socket(fileno=channel) as to_samerun:
            try:
                seal["enter"](to_samerun, ports, spares)
            except OSError:
                os._exit(1)
    seal["end_with_parent"]()
    os.environ.update(variables)
    return list(arguments)


def _run(arguments: "list[str]") -> None:
    """Does what `python ARGUMENTS` would."""
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        main = sys.modules["__main__"] = type(sys)("__main__")
        exec(compile(arguments[1], "<string>", "exec"), vars(main))
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def _main() -> None:
    descriptor, first_path, *modules = sys.argv[1:]
    here = os.path.dirname(os.path.realpath(__file__))
    if sys.path[0] == here:
        sys.path[0] = first_path
    seal = runpy.run_path(os.path.join(here, "seal.py"))
    control = socket.socket(fileno=int(descriptor))
    for module in modules:
        importlib.import_module(module)
    sys.stdout.flush()
    gc.freeze()  # a child that collected these would copy every page that they lie on
    control.send(b"!")
    _run(_become_agent(seal, *_serve(control)))


if __name__ == "__main__":
    _main()
