"""What a marked test runs against: its cassette, the live services, or nothing, if it cannot be run."""

import os
from pathlib import Path
from typing import NamedTuple, Protocol

from samerun.pytest_plugin.marker import Options
from samerun.reports.result import divergence_text
from samerun.session import playback
from samerun.session.settings import Settings
from samerun_addons.exchange import Addon
from samerun_addons.recording.recorder import Recorder
from samerun_addons.refuse_all import RefuseAll
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Outcome
from samerun_cassettes.recording import Recording, new_run
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted


class MarkerVerdict(NamedTuple):
    failure: str = ""
    note: str = ""


class Mode(Protocol):
    @property
    def addon(self) -> Addon: ...

    @property
    def upstream(self) -> Upstream | None: ...

    def stop(self) -> None:
        """The test's last fixture has ended. This is called in the proxy's thread."""

    def verdict(self, *, passed: bool) -> MarkerVerdict: ...


class Unready:
    upstream = None

    def __init__(self, why: str) -> None:
        self.why = why
        self.addon = RefuseAll("samerun_error", "samerun cannot run this test", why)

    def stop(self) -> None:
        pass

    def verdict(self, *, passed: bool) -> MarkerVerdict:
        return MarkerVerdict(self.why)


class Replaying:
    upstream = None

    def __init__(self, path: Path, name: str, config: Config, options: Options) -> None:
        identity = os.environ.get("SAMERUN_IDENTITY")
        cassette = sources.read(str(path), config, Path(identity) if identity else None)
        self.addon = playback.addon_for(cassette, config, Settings(grace=options.grace))
        self._name, self._allow_unused = name, options.allow_unused

    def stop(self) -> None:
        self.addon.end(allow_unused=True)

    def verdict(self, *, passed: bool) -> MarkerVerdict:
        # A test that failed or skipped for a reason of its own leaves calls unused, and that is no news.
        result = playback.conclude(self.addon, allow_unused=self._allow_unused or not passed)
        if result.error:
            return MarkerVerdict(f"the replay of {self._name} stopped: {result.error}")
        if not result.divergence:
            return MarkerVerdict(note="\n".join(f"warning: {note}" for note in result.warnings))
        lines = divergence_text(result.divergence)
        lines += [f"warning: {note}" for note in result.warnings]
        accept = ", and the marker takes allow_unused=True" if result.divergence.kind == "unused" else ""
        lines += [f"{result.line()}, from {self._name}", f"Under pytest, --samerun-record records again{accept}."]
        return MarkerVerdict("\n".join(lines))


class Live:
    def __init__(self, path: Path, name: str, config: Config) -> None:
        self.upstream = Upstream()
        self._recording, self._name = Recording(path, new_run({}), config), name
        self.addon = Recorder(self._recording, config)

    def stop(self) -> None:
        self.addon.stop()

    def verdict(self, *, passed: bool) -> MarkerVerdict:
        recording = self._recording
        if not passed or recording.losses:
            recording.discard()
            if passed:
                return MarkerVerdict(
                    f"{self._name} is not written: a call could not be recorded ({recording.losses[0]})"
                )
            return MarkerVerdict(note=f"{self._name} is not written, because its test did not pass")
        try:
            written = recording.finish(Outcome(0, False))
        except SamerunError as error:
            return MarkerVerdict(str(error))
        if recording.forbidden_by:
            return MarkerVerdict(
                f"{self._name} is not written: the test called {recording.forbidden_by}, whose tier is none"
            )
        if not written:
            return MarkerVerdict(note=f"{self._name} is left as it was, because its test made no calls")
        return MarkerVerdict(note=f"recorded {counted(recording.calls, 'call')} to {self._name}")
