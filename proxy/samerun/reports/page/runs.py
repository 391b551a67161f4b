"""A run as the page lays it out: chapters of steps, each with what the report says of it.

A replay that went live or was stubbed is shown as it went. Its new calls stand where they were made, and the recorded
calls that it did without come last.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from samerun.reports import uncaptured
from samerun.reports.page.lanes import Timeline, timeline_of
from samerun.reports.page.raw import RawBodies
from samerun.reports.report import CassetteReport, Probe
from samerun_cassettes.config import Config
from samerun_cassettes.conversation.chapters import Chapter, chapters_of
from samerun_cassettes.conversation.overview import Overview, overview_of
from samerun_cassettes.conversation.steps import Step, steps_of
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.model import Call, Cassette


class Mark(NamedTuple):
    """What became of a step. `style` is its class, on the page and in the timeline."""

    style: str = ""
    tag: str = ""
    why: str = ""


class Card(NamedTuple):
    id: str
    label: str
    step: Step
    raw: int  # its number in the pack
    mark: Mark = Mark()
    changes: Sequence[Difference] = ()  # of a call that left the recording, but for those that an earlier step has
    changed_as: int | None = None  # that earlier step
    is_new: bool = False
    recorded_raw: int | None = None  # of the recorded call whose place it took


class PageRun(NamedTuple):
    overview: Overview
    caveats: list[str]
    timeline: Timeline | None
    chapters: list[tuple[Chapter, list[Card]]]
    marks: dict[int, Mark]  # for every step


_LEFT = {"live": Mark("live", "sent live"), "stub": Mark("live", "stubbed, and not sent")}


def _probe_mark(probe: Probe) -> Mark:
    if probe.state == "same":
        return Mark("same", "same now")
    if probe.state == "drifted":
        return Mark("flagged", "differs now")
    if probe.state == "unreachable":
        return Mark("flagged", "not compared", probe.why)
    return Mark("unplayed", "not compared" if probe.state == "not-compared" else "not sent", probe.why)


def _departures(report: CassetteReport) -> dict[int, list[Departure]]:
    by_step: dict[int, list[Departure]] = {}
    for step, departure in () if report.review else report.departed:  # an update has renumbered the steps
        by_step.setdefault(step, []).append(departure)
    return by_step


def _marks(report: CassetteReport, steps: Sequence[int]) -> dict[int, Mark]:
    marks = dict.fromkeys(steps, Mark())
    if report.played is not None:
        marks |= {step: Mark("unplayed", "not played") for step in steps if step not in report.played}
    for step, departures in _departures(report).items():
        if step in marks:
            why = "" if report.new_calls else "below is the recorded call, and not the one that was made"
            marks[step] = _LEFT[departures[0].how]._replace(why=why)
    marks |= {probe.step: _probe_mark(probe) for probe in report.probes or ()}
    if report.review:
        marks |= {step: Mark("live", "updated") for step in report.review.new_steps}
    return marks


class _Layout:
    def __init__(self, report: CassetteReport, cassette: Cassette, config: Config, bodies: RawBodies) -> None:
        self._report, self._cassette, self._config, self._bodies = report, cassette, config, bodies
        self._new = {new.step: new.call for new in report.new_calls}
        self._departures = _departures(report)
        self._first_with: dict[str, int] = {}  # the step that shows each change
        self._marks = _marks(report, [*range(1, len(cassette.calls) + 1), *self._new])

    def run(self) -> PageRun:
        report, cassette = self._report, self._cassette
        recorded = steps_of(cassette.calls, self._config, cassette.run.tier)
        steps, unplayed = recorded, []
        overview = overview_of(cassette, recorded[: cassette.overlap_starts])
        if report.order:
            steps = steps_of(map(self._call, report.order), self._config, cassette.run.tier, report.order)
            made = set(report.order)
            unplayed = [step for step in recorded if step.number not in made]
            # The outcome and measures stay the recording's. The rest links to steps, so it tells of those shown.
            overview = replace(overview_of(cassette, steps), measures=overview.measures)
        chapters = chapters_of(cassette.outcome, ((step, self._call(step.number)) for step in steps))
        if unplayed:
            chapters.append(Chapter("unplayed", "recorded, and not played", None, unplayed))
        # The times of new calls are the replay's, and do not fit the recording's.
        timed = () if report.order else cassette.calls
        return PageRun(
            overview,
            [*cassette.caveats, *uncaptured.of_recording(cassette.outcome.uncaptured if cassette.outcome else ())],
            timeline_of(timed, steps + unplayed, report.divergence) if steps else None,
            [(chapter, self._cards(chapter, turn)) for turn, chapter in enumerate(chapters, 1)],
            self._marks,
        )

    def _call(self, step: int) -> Call:
        return self._new.get(step) or self._cassette.calls[step - 1]

    def _cards(self, chapter: Chapter, turn: int) -> list[Card]:
        cards = []
        if chapter.ingress:
            (step,) = steps_of([chapter.ingress], self._config)
            id, what = (f"turn{turn}", "turn") if chapter.kind == "earlier" else ("step0", "run")
            raw = self._bodies.add(chapter.ingress, step, 0, 0)
            cards.append(Card(id, "in", step, raw, Mark(tag=f"the request that started the {what}")))
        return cards + [self._card(step) for step in chapter.steps]

    def _card(self, step: Step) -> Card:
        number, is_new, recorded_raw = step.number, step.number in self._new, None
        name: Hashable = number if step.kind == "model" else step.host
        raw = self._bodies.add(self._call(number), step, step.follows or name, name)
        if is_new and number <= len(self._cassette.calls):
            recorded_raw = self._bodies.add(self._cassette.calls[number - 1], None, name, "replaced")
        mark, (changes, changed_as) = self._marks[number], self._changes(number)
        return Card(f"step{number}", str(number), step, raw, mark, changes, changed_as, is_new, recorded_raw)

    def _changes(self, step: int) -> tuple[list[Difference], int | None]:
        """An edited prompt is sent again with every turn, and is shown once."""
        changes = [change for departure in self._departures.get(step, ()) for change in departure.differences]
        firsts = [self._first_with.setdefault(repr(change), step) for change in changes]
        new = [change for change, first in zip(changes, firsts, strict=True) if first == step]
        return new, next((first for first in firsts if first != step), None)


def run_of(report: CassetteReport, cassette: Cassette, config: Config, bodies: RawBodies) -> PageRun:
    return _Layout(report, cassette, config, bodies).run()
