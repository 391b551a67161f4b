"""`samerun drift`: what does the world say now? Only GET and HEAD are sent, unless more is allowed by name."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from samerun.commands.explaining import error_of
from samerun.commands.resending import Sender
from samerun.reports import files
from samerun.reports.findings import CassetteReport, FindingKey, position_of
from samerun.reports.summary import Summary
from samerun.session import clock
from samerun.session.session import Program
from samerun.session.suite import SuiteOptions, SuiteRunner, cassettes_in
from samerun.threads import in_thread
from samerun_cassettes import routes, run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Call, Cassette, Request, header
from samerun_cassettes.model_calls import is_model_call
from samerun_cassettes.privacy import going_live
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.privacy.known_values import PLACEHOLDER
from samerun_cassettes.protocols import stdio
from samerun_cassettes.protocols.mcp import is_listening
from samerun_cassettes.routes import Route

_MOST_LISTED = 20
_MOST_SHOWN = 5
_SESSION = "mcp-session-id"


class Probe(NamedTuple):
    step: int
    host: str
    call: str
    state: str  # same, drifted, not-sent or not-compared
    why: str = ""
    differences: tuple[Difference, ...] = ()
    is_model: bool = False


class _Prober:
    """Asks again what one run asked, in order."""

    def __init__(
        self, sender: Sender, allowed: Sequence[Route], config: Config, has_agent: bool, is_clock_held: bool
    ) -> None:
        self._sender, self._allowed, self._config, self._has_agent = sender, allowed, config, has_agent
        self._is_clock_held = is_clock_held
        self._scrubber = Scrubber(config)
        self._unfetched: list[Request] = []  # the calls that gave the agent a stand-in
        self._sessions: dict[str, str] = {}
        self.notes: dict[str, str] = {}  # by host

    def _why_not(self, recorded: Call, request: Request) -> str:
        if stdio.is_stdio(request):
            return "a command's calls are not sent again"
        if request.protocol != "http" or recorded.messages:
            return "WebSocket and gRPC calls are not sent"
        if is_listening(request):
            return "it only listens to an MCP session"
        if recorded.end == "open" and recorded.response:
            return "its answer never ended"
        if not routes.covers(self._allowed, request, self._config):
            return "no --allow covers it"
        if not self._has_agent:  # `Sender` leaves a header with a stand-in out, and the call may work without
            request = replace(request, headers=())
        if going_live.has_stand_in(request):
            return self._how_to_get_credential()
        return ""

    def _how_to_get_credential(self) -> str:
        if not self._has_agent:
            return "no credential is stored; give the agent's command to supply it"
        flags = [f"--allow '{one.method} {one.host}{one.path}'" for one in self._unfetched[-3:]]
        return f"it has a stand-in for a credential{'; add ' if flags else ''}{' '.join(flags)}"

    async def probe(self, number: int, recorded: Call, request: Request | None) -> Probe:
        """`request` is what to send; None if the agent did not get this far."""
        asked = recorded.request
        host = self._config.rules(asked).alias or asked.host
        step = partial(Probe, number, host, f"{asked.method} {host}{asked.path}")
        if request is None:
            return step("not-sent", "the agent did not make this call")
        if why := self._why_not(recorded, request):
            if going_live.fetches_credential(recorded):
                self._unfetched.append(asked)
            return step("not-sent", why)
        headers = tuple((name, self._sessions.get(value, value)) for name, value in request.headers)
        live = await in_thread(partial(self._sender.send, replace(request, headers=headers)))
        if live.response and recorded.response:
            if session := header(recorded.response.headers, _SESSION):
                self._sessions[session] = header(live.response.headers, _SESSION)
            lacks_key = PLACEHOLDER.decode() in f"{request.url} {request.headers}" or PLACEHOLDER in request.body
            refused = live.response.status == 401 and not self._has_agent
            if live.response.status != recorded.response.status and (
                refused or (lacks_key and live.response.status in (401, 403))
            ):
                return step(
                    "not-compared",
                    f"{live.response.status}: no credential is stored; give the agent's command to supply it",
                )
            if self._is_clock_held and live.response.status in {401, 403} - {recorded.response.status}:
                self.notes[host] = clock.refused_note(host, live.response.status)
        changes = run_diff.between_answers(recorded, self._scrubber.call(live), self._config)
        shown = tuple(differences.shown(change) for change in changes[:_MOST_LISTED])
        return step("drifted" if shown else "same", "", shown, is_model_call(asked))


def _lines(steps: Sequence[Probe]) -> tuple[str, ...]:
    lines = [
        f"step {step.step}, {step.host}: {one.sentence()}" for step in steps for one in step.differences[:_MOST_SHOWN]
    ]
    passed_over: dict[tuple[str, str, str], list[str]] = {}
    for step in steps:
        if step.why:
            passed_over.setdefault((step.state.replace("-", " "), step.call, step.why), []).append(str(step.step))
    for (state, call, why), numbers in passed_over.items():
        noun = "steps" if len(numbers) > 1 else "step"
        lines.append(f"{state}: {noun} {', '.join(numbers)}, {call} ({why})")
    return tuple(lines)


def _entry(
    name: str, cassette: Cassette, steps: Sequence[Probe], found: Divergence | None, notes: Sequence[str]
) -> CassetteReport:
    drifted = [step for step in steps if step.differences]
    compared = sum(step.state in ("same", "drifted") for step in steps)
    verdict, note, where = "same" if compared else "not-compared", f"{compared} of {len(steps)} calls compared", None
    if found:
        cause = "a volatile prompt" if found.cause in ("timestamp", "random-id") else "the agent's request"
        verdict, note, where = (
            "diverged",
            f"{note}; the agent left the recording at {position_of(found)}",
            FindingKey("diverged", found.host, cause),
        )
    if drifted:
        verdict, where = (
            "drifted",
            FindingKey("drifted", drifted[0].host, "the model" if drifted[0].is_model else "a tool's answer"),
        )
    drift = tuple((step.step, step.host, one) for step in drifted for one in step.differences)
    calls: list[dict[str, Any]] = [
        {key: value for key, value in step._asdict().items() if key != "is_model"} for step in steps
    ]
    fields = {"tier": cassette.run.tier, "calls": calls}
    return CassetteReport(
        name,
        verdict,
        where is None,
        note,
        _lines(steps),
        (*cassette.caveats, *notes),
        found,
        where,
        drift,
        fields=fields,
    )


def run(
    locations: Sequence[str],
    command: Sequence[str],
    config: Config,
    suite: SuiteOptions,
    *,
    allowed: Sequence[Route],
    report: Path | None,
) -> int:
    names = cassettes_in(locations, config)
    files.check_writable(report)
    allowed = (Route("GET", "*"), Route("HEAD", "*"), *allowed)
    suite = suite._replace(settings=suite.settings._replace(fetches=allowed))
    runner, sender = SuiteRunner(suite, config), Sender(suite.timeout or 1e6)

    async def drift(name: str, cassette: Cassette) -> CassetteReport:
        if cassette.run.tier == "shape":
            return CassetteReport(name, "not-compared", True, "a shape holds filler, which is not sent to any service")
        own = config.for_run(cassette.run)
        is_clock_held = bool(command) and clock.held_start(cassette, suite.settings) is not None
        prober, steps, found = _Prober(sender, allowed, own, bool(command), is_clock_held), [], None
        asked: dict[int, Request] = {}
        if command:
            replayed = await runner.replay(cassette, Program(command), suite.settings, asked.__setitem__)
            if replayed.result.error:
                return CassetteReport(name, "error", False, error_of(replayed))
            found = replayed.result.divergence
        for number, call in enumerate(cassette.calls, 1):
            # An overlap call may be another session's, and a process's call need not be one that this run needs.
            is_foreign = number not in asked and (call.shared == "overlap" or (call.shared and command))
            if not (is_foreign or own.rules(call.request).skip):
                recorded = replayed.replay.matcher.answer(number) if command else call
                steps.append(await prober.probe(number, recorded, asked.get(number) if command else call.request))
        notes = [*replayed.replay.matcher.notes, *prober.notes.values()] if command else []
        return _entry(name, cassette, steps, found, notes)

    summary = Summary(
        "drift", runner.each(names, drift), runner.interrupted, allowed_ports=suite.settings.allowed_ports
    )
    summary.print(values=True, every_entry=len(names) <= _MOST_LISTED)
    summary.write_report(report, runner.read, config)
    return summary.status
