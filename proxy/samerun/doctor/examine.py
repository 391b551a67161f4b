"""Runs the agent once, against a proxy that answers 599, and gathers what was seen."""

import errno
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from samerun.agent.launch import CommandError, LaunchOptions, SealError
from samerun.agent.library import Plan
from samerun.doctor import sitehook
from samerun.intercept.attempts import Address, is_loopback
from samerun.session.foreground import running_in_foreground
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError, reason
from samerun_cassettes.model import Uncaptured

_ANSWER = "this is `samerun doctor`: the request reached the proxy, and was not sent on"
_WITH_SITEHOOK = """
export PYTHONPATH="$1${PYTHONPATH:+:$PYTHONPATH}" SAMERUN_DOCTOR_PROXY="$HTTPS_PROXY"
shift; exec "$@"
"""


class Attempt(NamedTuple):
    """A Python process went for this address itself."""

    host: str
    port: str
    client: str

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)


class Observations(NamedTuple):
    arrived: Mapping[str, int]
    untrusted: tuple[str, ...]
    attempts: tuple[Attempt, ...]
    blocked: Sequence[Address] | None  # None without the seal
    exit_code: int
    is_intercepted: bool = False
    uncaptured: tuple[Uncaptured, ...] = ()


def _attempts(log: Path) -> tuple[Attempt, ...]:
    lines = log.read_text("utf-8", "replace").splitlines() if log.exists() else []
    rows = [line.split("\t") for line in dict.fromkeys(lines)]
    return tuple(Attempt(*row) for row in rows if len(row) == len(Attempt._fields))


def _has_rule(noted: Uncaptured, config: Config) -> bool:
    """The doctor runs a named tool for real, since an agent whose tool is refused would get no further."""
    globs = config.commands.values() if noted.kind == "mcp" else ()
    return any(noted.what in glob or fnmatchcase(noted.what, glob) for glob in globs)


def examine(command: Sequence[str], config: Config, library: Plan | None, *, seal: bool) -> Observations:
    """With the library it does not matter which client a Python process uses, so only without is it hooked."""
    if not shutil.which(command[0]):
        number = errno.EACCES if os.sep in command[0] and os.path.exists(command[0]) else errno.ENOENT
        raise CommandError(command[0], OSError(number, os.strerror(number)))
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="samerun-")))
            shutil.copyfile(sitehook.__file__, folder / "sitecustomize.py")
            hooked = ["/bin/sh", "-c", _WITH_SITEHOOK, "samerun", str(folder), *command]
            options = LaunchOptions(library=library)
            foreground = stack.enter_context(
                running_in_foreground(command if library else hooked, seal=seal, live=False, options=options)
            )
        except SealError as error:
            raise SamerunError(
                "the agent was not run: it cannot be sealed in a network namespace here. "
                "--no-seal runs it all the same, and what does not reach the proxy then goes live"
            ) from error
        except OSError as error:
            raise SamerunError(f"cannot watch the agent: {error.filename}: {reason(error)}") from error

        from samerun.intercept.policy import Policy
        from samerun_addons.refusals import describe
        from samerun_addons.refuse_all import RefuseAll

        addon = RefuseAll("samerun_doctor", "Reached samerun doctor", _ANSWER)
        # A service on loopback is taken as a recording would take it. The addon still sends nothing on.
        exited = foreground.serve(addon, Policy(config, goes_live=True))
        if addon.failure:
            raise SamerunError(f"the proxy failed: {describe(addon.failure)}")
        book = exited.attempts.book
        attempts = dict.fromkeys(one._replace(host=book.name_of(one.host)) for one in _attempts(folder / sitehook.LOG))
        blocked = exited.attempts.blocked if seal else None
        return Observations(
            addon.hosts,
            exited.untrusted,
            tuple(attempts),
            blocked,
            exited.exit_code,
            bool(library),
            tuple(one for one in exited.attempts.uncaptured if not _has_rule(one, config)),
        )
