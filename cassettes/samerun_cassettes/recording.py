"""A run being written to a file.

Invariants:
- Until it is finished, the run lies in a draft, as a rule beside its target, and each call can be read from there.
- The target is replaced only by a finished run that has calls and has lost none.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from samerun_cassettes.aside import WORTH_IT, Aside
from samerun_cassettes.call_list import size_of
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import newest
from samerun_cassettes.errors import CassetteError, LimitError, reason
from samerun_cassettes.formats import atomic, files, lines
from samerun_cassettes.model import Call, Outcome, Parent, Process, Request, Run
from samerun_cassettes.privacy import tiers
from samerun_cassettes.privacy.credentials import Scrubber, scrubbed
from samerun_cassettes.workspace import Workspace

_WORTH_REPACKING = range(16 << 10, 256 << 10)  # file sizes: a smaller one gains nothing, and a larger one takes long


def new_run(
    labels: dict[str, str],
    *,
    run_id: str = "",
    parent: Parent | None = None,
    process: Process | None = None,
    workspace: Workspace | None = None,
) -> Run:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))
    return Run(
        run_id or os.urandom(8).hex(), now, "full", labels, parent, newest().number, process or Process(), workspace
    )


def _scrubbed_line(scrubber: Scrubber, step: int, call: Call) -> tuple[Scrubber, bytes]:
    return scrubber, lines.line_of(step, scrubber.call(call))


class Recording:
    def __init__(
        self, target: Path, run: Run, config: Config, draft_in: Path | None = None, aside: Aside | None = None
    ) -> None:
        """`draft_in` is for a target whose folder the agent must not see change. `aside` takes large calls."""
        self.calls = 0
        self.losses: list[str] = []
        self.forbidden_by = ""  # a host of tier `none` that the run has called
        self._target, self._config, self._aside = target, config, aside
        self._scrubber = Scrubber(config.for_run(run))
        self._known_at_first: int | None = None
        self._write_error: OSError | None = None
        self._run = self._scrubber.run(run)
        try:
            if atomic.is_special(target):
                raise CassetteError(f"cannot write {target}: it is not a regular file")
            self._path, self._file = atomic.create_beside(
                draft_in / target.name if draft_in else target.resolve(), files.UNFINISHED
            )
            self._writer = lines.Writer(self._file, self._run, level=6)
        except OSError as error:
            raise CassetteError(f"cannot write {target}: {reason(error)}") from error

    @property
    def credentials_removed(self) -> int:
        return self._scrubber.removed

    def asked(self, request: Request) -> None:
        if not self.forbidden_by and not tiers.may_store(tiers.of_host(self._config.rules(request))):
            self.forbidden_by = request.host
            self.discard()

    def skipped(self, request: Request, status: int | None) -> None:
        """A file is kept whatever `keep_if` says."""

    def add(self, step: int, call: Call) -> None:
        self.asked(call.request)
        if self.forbidden_by:
            return
        try:
            if self._write_error:  # the stream has a hole in it, and nothing after that could be read
                raise self._write_error
            if self._aside and size_of(call) > WORTH_IT:
                self._scrubber, line = self._aside.run(_scrubbed_line, self._scrubber, step, call)
            else:
                _, line = _scrubbed_line(self._scrubber, step, call)
            if self._known_at_first is None:
                self._known_at_first = len(self._scrubber.values)
            self._writer.add_line(line)
            self._writer.flush()
            self.calls += 1
        except LimitError as error:
            self.lose(str(error))
        except OSError as error:
            self._write_error = error.with_traceback(None)
            self.lose(reason(error))

    def lose(self, why: str) -> None:
        self.losses.append(why)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._path.unlink()

    def finish(self, outcome: Outcome) -> bool:
        """Gives whether the target was written. Raises CassetteError if it should have been, and was not."""
        if self.forbidden_by or (not self.calls and not self.losses and self._target.exists()):
            self.discard()
            return False
        try:
            if self._write_error:
                raise self._write_error
            self._writer.end(self._scrubber.outcome(replace(outcome, lost=len(self.losses))))
            os.fsync(self._file.fileno())
            self._file.close()
            self._publish()
        except OSError as error:
            with suppress(OSError):
                self._file.close()
            if not self.calls:
                self.discard()
            lost = f", and {len(self.losses)} calls are lost" if self.losses else ""
            kept = f"; the {self.calls} calls before that are in {self._path}" if self.calls else ""
            raise CassetteError(f"cannot write {self._target}: {reason(error)}{lost}{kept}") from error
        return True

    def _publish(self) -> None:
        learned_late = self._known_at_first not in (None, len(self._scrubber.values))
        if learned_late or self._scrubber.run(self._run) != self._run:
            cassette = scrubbed(files.read(self._path, None), self._config, self._scrubber)
            with atomic.replacing(self._path) as file:
                lines.write(file, cassette)
        elif self._path.stat().st_size in _WORTH_REPACKING:
            # Without a flush after each call, a conversation packs tighter. If this fails, the file stays as it is.
            with suppress(OSError, CassetteError), atomic.replacing(self._path) as file:
                lines.write(file, files.read(self._path, None), level=12)
        if self.losses and self._target.exists():
            raise CassetteError(
                f"{self._target} is left as it was, because a call could not be recorded ({self.losses[0]}); "
                f"the other calls are in {self._path}"
            )
        if files.is_native(self._target):
            self._move_to_target()
        else:
            files.write(self._target, files.read(self._path, None), self._config)
            self.discard()

    def _move_to_target(self) -> None:
        if self._path.parent == self._target.resolve().parent:
            os.replace(self._path, self._target.resolve())
            return
        with self._path.open("rb") as draft, atomic.replacing(self._target) as file:
            while data := draft.read(1 << 20):
                file.write(data)
        self.discard()
