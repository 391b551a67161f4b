"""The session's one `samerun pytest-proxy` process. samerun's `pytest_proxy/messages.py` defines what is said to it."""

import json
import select
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from .command import ADVICE, Command, ProxyError

PROTOCOL = 1

_STARTING = 120  # seconds
_ENDING = 10  # seconds
_SAME_RELEASE = "Install the same release of samerun and of pytest-samerun."


def _parsed(line: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(message := json.loads(line), dict):
            return message
    return {}


class Proxy:
    def __init__(self, command: Command, folder: Path) -> None:
        self._command, self._asked = command, 0
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        try:
            # In a session of its own it gets no Ctrl-C, so it can finish a write. It ends when its input does.
            self._process = subprocess.Popen(
                [*command.words, "pytest-proxy"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                cwd=folder,
                env=command.environment,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise ProxyError(f"cannot start {command}: {error.strerror}. {ADVICE}") from error
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        try:
            greeting = self._greeting()
        except BaseException:
            self._process.kill()
            self.close()
            raise
        self.address: tuple[str, int] = ("127.0.0.1", greeting["port"])
        self.variables: dict[str, str] = greeting["variables"]
        self.cleared: list[str] = greeting["cleared"]

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def ask(self, kind: str, **fields: object) -> Any:
        self._asked += 1
        with suppress(BrokenPipeError):
            self._input.write(json.dumps({"type": kind, "number": self._asked, **fields}).encode() + b"\n")
            self._input.flush()
        for line in self._output:  # an answer to an earlier message is left over if a signal cut its reading short
            if (reply := _parsed(line)).get("number") == self._asked:
                return reply["answer"]
        self._wait()
        raise ProxyError(f"{self._command} ended during the test, with status {self._process.returncode}{self._said()}")

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._input.write(b"\n")  # closing alone is not enough, if a test has left a forked child with the pipe
        with suppress(BrokenPipeError):
            self._input.close()
        self._wait()
        self._output.close()
        self._errors.close()

    def _wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING)
        self._process.kill()
        self._process.wait()

    def _greeting(self) -> dict[str, Any]:
        output = select.poll()
        output.register(self._output, select.POLLIN)
        if not output.poll(_STARTING * 1000):
            raise ProxyError(f"{self._command} did not start within {_STARTING} s{self._said()}")
        greeting = _parsed(self._output.readline())
        if greeting.get("protocol") == PROTOCOL:
            return greeting
        if "protocol" in greeting:
            raise ProxyError(
                f"{self._command} is samerun {greeting.get('version')}, which speaks protocol {greeting['protocol']}, "
                f"and this plugin speaks protocol {PROTOCOL}. {_SAME_RELEASE}"
            )
        if "No such command" in (said := self._said()):
            raise ProxyError(f"{self._command} is too old for this plugin: it has no pytest-proxy. {_SAME_RELEASE}")
        raise ProxyError(f"{self._command} did not start as samerun's proxy{said or f'. {ADVICE}'}")

    def _said(self) -> str:
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").splitlines()[-20:]
        return "".join(f"\n| {line}" for line in lines)
