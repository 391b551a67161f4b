"""What a marked test runs against: its cassette, the live services, or nothing, if it cannot be run."""

import os
from pathlib import Path
from typing import Protocol

from samerun.pytest_proxy.messages import Begin, IngressRequest, MarkerOptions, MarkerVerdict, RecordedRun
from samerun.reports.result_text import divergence_text
from samerun.session import playback
from samerun.session.settings import Settings
from samerun_addons.exchange import Addon
from samerun_addons.recording.recorder import Recorder
from samerun_addons.refuse_all import RefuseAll
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.ingress import headers_to_send
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Cassette, Outcome, Request, header
from samerun_cassettes.recording import Recording, new_run
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted

_STRICT = Settings()


class Mode(Protocol):
    @property
    def addon(self) -> Addon: ...

    @property
    def upstream(self) -> Upstream | None: ...

    def stop(self) -> None:
        """The test's last fixture has ended."""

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


def read(begin: Begin, config: Config) -> Cassette:
    identity = begin.environment.get("SAMERUN_IDENTITY")
    return sources.read(begin.cassette, config, Path(identity) if identity else None)


def _to_send(request: Request) -> IngressRequest:
    headers = {name.lower(): header(request.headers, name.lower()) for name, _ in headers_to_send(request)}
    return IngressRequest(request.method, request.target, headers, request.body)


class Replaying:
    def __init__(
        self, begin: Begin, config: Config, options: MarkerOptions, cassette: Cassette, settings: Settings = _STRICT
    ) -> None:
        self.upstream = Upstream(begin.environment) if settings.live else None
        self.addon = playback.addon_for(cassette, config, settings._replace(grace=options.grace))
        self.name, self.allow_unused = os.path.relpath(begin.cassette), options.allow_unused
        self._why_not_updated = begin.why_not_updated

    def recorded_run(self) -> RecordedRun:
        cassette = self.addon.matcher.cassette
        outcome = cassette.outcome
        turns = (*outcome.earlier, outcome.ingress) if outcome and outcome.ingress else ()
        return RecordedRun(dict(cassette.run.labels), tuple(_to_send(turn.request) for turn in turns))

    def stop(self) -> None:
        self.addon.end(allow_unused=True)

    def verdict(self, *, passed: bool) -> MarkerVerdict:
        # A test that failed or skipped for a reason of its own leaves calls unused, and that is no news.
        result = playback.conclude(self.addon, allow_unused=self.allow_unused or not passed)
        if result.error:
            return MarkerVerdict(f"the replay of {self.name} stopped: {result.error}")
        warnings = [f"warning: {note}" for note in result.warnings]
        if not result.divergence:
            return MarkerVerdict(note="\n".join(warnings))
        lines = [*divergence_text(result.divergence), *warnings, f"{result.line()}, from {self.name}"]
        return MarkerVerdict("\n".join([*lines, self._advice(result.divergence)]))

    def _advice(self, found: Divergence) -> str:
        if self._why_not_updated:
            return f"{self.name} is not updated: {self._why_not_updated}"
        if found.cause == "cached":
            return "Under pytest, samerun.yaml lies in the root folder."
        if found.kind == "unused":
            return "Under pytest, --samerun-update drops unused calls, and the marker takes allow_unused=True."
        return (
            "Under pytest, --samerun-record records again. --samerun-update renews only what changed, "
            "with --samerun-live for --live and --samerun-stub for --stub."
        )


class Live:
    def __init__(self, begin: Begin, config: Config) -> None:
        self.upstream = Upstream(begin.environment)
        self._recording = Recording(Path(begin.cassette), new_run({}), config)
        self._name = os.path.relpath(begin.cassette)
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
