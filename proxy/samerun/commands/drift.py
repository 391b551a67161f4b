"""`samerun drift`: what does the world say now? Only GET and HEAD are sent, unless more is allowed by name."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from samerun.commands.explaining import agent_run, error_of
from samerun.commands.resending import Sender
from samerun.reports import files
from samerun.reports.findings import position_of
from samerun.reports.report import CassetteReport, FindingKey, Probe
from samerun.reports.summary import Summary
from samerun.session import clock
from samerun.session.session import Program
from samerun.session.suite import SuiteOptions, SuiteRunner, cassettes_in
from samerun.threads import in_thread
from samerun_cassettes import routes, run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.diff import differences
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Call, Cassette, Request, header
from samerun_cassettes.model_calls import is_model_call
from samerun_cassettes.privacy import going_live
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.privacy.known_values import PLACEHOLDER
from samerun_cassettes.protocols import stdio
from samerun_cassettes.protocols.mcp import is_listening
from samerun_cassettes.routes import Route
from samerun_cassettes.words import listed

_MOST_LISTED = 20
_SESSION = "mcp-session-id"
_SHAPE = "a shape holds filler, which is not sent to any service"


def _probe_of(number: int, call: Call, config: Config) -> "partial[Probe]":
    host = config.rules(call.request).alias or call.request.host
    return partial(Probe, number, host, f"{call.request.method} {host}{call.request.path}")


def _why_left_out(call: Call, config: Config, *, has_agent: bool, was_asked: bool) -> str:
    if config.rules(call.request).skip:
        return "a rule skips it"
    if call.shared == "overlap" and not was_asked:
        return "it had no run id, and may be another run's"
    if call.shared and has_agent and not was_asked:
        return "it is shared by its process, and this run did not ask for it"
    return ""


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
        asked, step = recorded.request, _probe_of(number, recorded, self._config)
        if request is None:
            return step("not-sent", "the agent did not make this call")
        if why := self._why_not(recorded, request):
            if going_live.fetches_credential(recorded):
                self._unfetched.append(asked)
            return step("not-sent", why)
        headers = tuple((name, self._sessions.get(value, value)) for name, value in request.headers)
        live = await in_thread(partial(self._sender.send, replace(request, headers=headers)))
        if live.response is None:
            if recorded.response is None:
                return step("not-compared", "it had no answer in the recording, and has none now")
            return step("unreachable", f"it could not be reached: {self._scrubber.text(live.error)}")
        if recorded.response:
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
                host = self._config.rules(asked).alias or asked.host
                self.notes[host] = clock.refused_note(host, live.response.status)
        changes = run_diff.between_answers(recorded, self._scrubber.call(live), self._config)
        shown = tuple(differences.shown(change) for change in changes[:_MOST_LISTED])
        return step("drifted" if shown else "same", "", shown, len(changes) - len(shown))


def _entry(
    name: str, cassette: Cassette, probes: Sequence[Probe], found: Divergence | None, notes: Sequence[str]
) -> CassetteReport:
    states = Counter(probe.state for probe in probes)
    compared = states["same"] + states["drifted"]
    verdict, where = "same" if compared else "not-compared", None
    note = f"{compared} of {len(probes) - states['left-out']} calls compared"
    if unreachable := [probe.host for probe in probes if probe.state == "unreachable"]:
        verdict, where = "unreachable", FindingKey("unreachable", unreachable[0], "it could not be reached")
        note = f"{note}; {listed(unreachable)} could not be reached"
    if found:
        cause = "a volatile prompt" if found.cause in ("timestamp", "random-id") else "the agent's request"
        verdict, where = "diverged", FindingKey("diverged", found.host, cause)
        note = f"{note}; the agent left the recording at {position_of(found)}"
    if drifted := next((probe for probe in probes if probe.differences), None):
        cause = "the model" if is_model_call(cassette.calls[drifted.step - 1].request) else "a tool's answer"
        verdict, where = "drifted", FindingKey("drifted", drifted.host, cause)
    warnings = (*cassette.caveats, *notes)
    return CassetteReport(
        name, verdict, where is None, note, warnings, found, where, cassette.run.tier, probes=tuple(probes)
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
        own = config.for_run(cassette.run)
        if cassette.run.tier == "shape":
            unsent = [
                _probe_of(step, call, own)("not-sent", "it is filler") for step, call in enumerate(cassette.calls, 1)
            ]
            return CassetteReport(name, "not-compared", True, _SHAPE, tier="shape", probes=tuple(unsent))
        is_clock_held = bool(command) and clock.held_start(cassette, suite.settings) is not None
        prober, steps, found = _Prober(sender, allowed, own, bool(command), is_clock_held), [], None
        asked: dict[int, Request] = {}
        if command:
            replayed = await runner.replay(cassette, Program(command), suite.settings, asked.__setitem__)
            if replayed.result.error:
                return CassetteReport(name, "error", False, error_of(replayed), agents=(agent_run(replayed),))
            found = replayed.result.divergence
        for number, call in enumerate(cassette.calls, 1):
            if why := _why_left_out(call, own, has_agent=bool(command), was_asked=number in asked):
                steps.append(_probe_of(number, call, own)("left-out", why))
            else:
                recorded = replayed.replay.matcher.answer(number) if command else call
                steps.append(await prober.probe(number, recorded, asked.get(number) if command else call.request))
        notes = [*replayed.replay.matcher.notes, *prober.notes.values()] if command else []
        entry = _entry(name, cassette, steps, found, notes)
        return replace(entry, agents=(agent_run(replayed),)) if found else entry

    summary = Summary(
        "drift", runner.each(names, drift), runner.interrupted, allowed_ports=suite.settings.allowed_ports
    )
    summary.print(values=True, every_entry=len(names) <= _MOST_LISTED)
    summary.write_report(report, runner.read, config)
    return summary.status
