"""`--before`: a shell command that prepares for a replay. It runs outside the seal, and not through the proxy."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samerun.agent import limits
from samerun.agent.launch import RunError
from samerun.session.output import end_of, quoted_end


@contextmanager
def running(command: str, folder: Path | None, option: str = "--before") -> Iterator["subprocess.Popen[bytes]"]:
    """The block waits for the process. One that is still running afterwards is killed, with all that it started."""
    if (descriptors := limits.raise_descriptors()) is not None:
        command = f"ulimit -Sn {descriptors}; {command}"
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, shell=True, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield process
        finally:
            code = process.returncode
            if code is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if code != 0:
            how = "did not end within --timeout" if code is None else f"exited {code}"
            lines = [f"the {option} command {how}, so the agent was not started", *quoted_end(end_of(log))]
            raise RunError("\n    ".join(lines))
