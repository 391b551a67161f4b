"""The terminal, JUnit, the JSON and the page tell the same of a report.

The report is made from its types, with a text or a number of its own in every such field. So a field that is added
fails here until every form tells it, or it is listed with the reason why not.
"""

import re
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest

from samerun.reports.report import CassetteReport
from samerun.reports.report_text import details_of
from samerun.reports.summary import Summary
from samerun_cassettes import review
from samerun_cassettes.config import Config
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.divergence import Divergence
from tests.harness.calls import call, request, run
from tests.harness.pages import Page

# By the end of a field's place. The others would not make one sound report if they were filled at will.
GIVEN = {
    ".ok": False,
    ".seconds": 99.0,
    ".order": (1, 2),
    ".new_calls.step": 2,
    ".new_calls.call": call("https://live.test/", status=418),
    ".report.played": frozenset([1]),
    ".result.error": None,  # it would be the note
    ".result.warnings": (),  # they are the report's
    ".edits": (),  # they spell the two sides again
}
IN_OTHER_WORDS = {
    "agents.exit_code": "its ending",
    "comparison.baseline": "the note",
    "comparison.candidate": "the note",
    "divergence.commands.options": "the command's line",
    "result.blocked": "the divergence, or a warning",
    "result.departures.body": "its differences",
    "result.exit_code": "the service's answer, which is judged in its place",
    "result.recorded_exit_code": "the service's answer",
    "result.run": "the cassette's path",
    "review.host": "the finding",
    "review.new_steps": "the steps that went live",
}
WHOLE_REQUEST = {"divergence.sent.headers", "divergence.sent.body"}
UNTOLD = {
    "json": set(),
    "html": {*IN_OTHER_WORDS, "result.departures.host", "result.departures.step"},  # by its URL and its new call
    "xml": {*IN_OTHER_WORDS, *WHOLE_REQUEST},
    "terminal": {*IN_OTHER_WORDS, *WHOLE_REQUEST, "seconds"},
}


class Filler:
    def __init__(self):
        self.places = {"99": "seconds", "418": "new_calls.call"}  # by the number that each holds
        self._shared = {}

    def value(self, kind, place=".report"):
        origin, arguments = get_origin(kind), get_args(kind)
        for end, given in GIVEN.items():
            if place.endswith(end):
                return given
        if kind in (str, Any, int):
            number = 701 + len(self.places)
            self.places[str(number)] = place.removeprefix(".report.")
            return number if kind is int else f"fact{number}x"
        if kind is bool:
            return True
        if origin is Literal:
            return arguments[0]
        if origin in (Union, UnionType):
            return self.value(arguments[0], place)
        if origin is dict:
            return {self.value(arguments[0], place): self.value(arguments[1], place)}
        if origin is tuple:
            return tuple(self.value(one, place) for one in arguments if one is not ...)
        if kind not in self._shared or kind not in (Divergence, Departure):  # a report holds each of these twice
            fields = get_type_hints(kind).items()
            self._shared[kind] = kind(**{name: self.value(one, f"{place}.{name}") for name, one in fields})
        return self._shared[kind]


def told_in(form, summary, folder, capsys):
    if form == "terminal":
        summary.print(values=True)
        return capsys.readouterr().err
    path = folder / f"report.{form}"
    if form == "xml":
        summary.write_junit(path, values=True)
    else:
        summary.write_report(path, lambda _: run(call(), call()), Config())
    return " ".join(Page(path).texts("run") + Page(path).texts("table")) if form == "html" else path.read_text()


@pytest.mark.parametrize("form", UNTOLD)
def test_each_form_tells_every_fact_of_a_report(form, tmp_path, capsys):
    filler = Filler()
    summary = Summary("test", [filler.value(CassetteReport), CassetteReport("other", "passed", True)], False)
    told = set(re.findall(r"\d+", told_in(form, summary, tmp_path, capsys)))
    assert {place for number, place in filler.places.items() if number not in told} == UNTOLD[form]


def test_an_update_of_many_fields_keeps_them_all_and_the_terminal_counts_those_it_leaves_out():
    old, new = (run(call(request(body=dict.fromkeys("abcdefg", value)))) for value in (1, 2))
    report = CassetteReport("run", "updated", True, review=review.between(old, new, Config()))
    assert [change.path for change in report.changes] == [f"$.{name}" for name in "abcdefg"]
    assert details_of(report)[4:] == ["  $.e was 1, is now 2", "  and 2 more differences, which --report lists"]
