"""Timestamps and random ids in one recording's requests: values that the agent will make afresh on its next run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

from samerun_cassettes.canonical.form import Form, form_of
from samerun_cassettes.canonical.hidden import Binary
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import providers
from samerun_cassettes.diff import causes
from samerun_cassettes.diff.differences import Change, Part
from samerun_cassettes.lint.finding import LintFinding
from samerun_cassettes.lint.transcript import SentRequest, Transcript
from samerun_cassettes.model import Cassette, header
from samerun_cassettes.noise import finder, kinds
from samerun_cassettes.noise.echoes import Echoes, leaves
from samerun_cassettes.noise.remedy import CACHE_NOTE
from samerun_cassettes.noise.rules import Rule

_VERSION = re.compile("version|model|beta|schema", re.IGNORECASE)
_CLOCK = re.compile(r"today|current|now|time|\bts\b|_at\b", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r":|\dT\d")
_NEAR = timedelta(days=31)  # "since last month" moves with the clock too
_LAST_DIGIT = re.compile(r"\d(?=\D*$)")


def finding(
    turn: SentRequest,
    host: str,
    change: Change,
    cures: tuple[Rule, ...],
    stamp: str = "",
    *,
    are_lists_whole: bool = False,
) -> LintFinding:
    """An id is never shown, since a credential of an unknown kind looks the same."""
    path = finder.general(change) if cures and are_lists_whole else change.path
    place = path if turn.message < 0 else f"{path} of a message"
    note = f" {CACHE_NOTE}" if causes.in_prompt(change) else ""
    if not cures:
        return LintFinding("difference", (turn.step,), host, place, "it differs, and no narrow rule covers that.")
    if cures[0].cause == "timestamp":
        return LintFinding(
            "timestamp",
            (turn.step,),
            host,
            place,
            f"{cures[0].why or 'a timestamp'}{f' ({stamp})' if stamp else ''}.{note}",
            cures,
        )
    if cures[0].cause == "random-id":
        return LintFinding("random-id", (turn.step,), host, place, f"{cures[0].why or 'a random id'}.{note}", cures)
    return LintFinding("difference", (turn.step,), host, place, f"it differs between the runs.{note}", cures)


def _recorded_at(cassette: Cassette) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(cassette.run.time).replace(tzinfo=UTC)
    for call in cassette.calls:
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(header(call.response.headers if call.response else (), "date"))
    return None


def _is_date(stamp: str) -> bool:
    return not (_TIME_OF_DAY.search(stamp) or stamp[:10].isdigit())


@lru_cache(16)
def _months_near(moment: datetime) -> set[tuple[str, str, tuple[str, str]]]:
    """The year and the name of each, and how a numeric date in it starts."""
    with suppress(OverflowError):
        days = [moment + _NEAR / 2 * halves for halves in range(-2, 3)]
        return {(f"{day:%Y}", day.ctime()[4:7], (f"{day:%Y-%m}", f"{day:%Y%m}")) for day in days}
    return set()


def _is_near(stamp: str, moment: datetime) -> bool:
    if stamp[:10].isdigit():
        return abs(int(stamp[:10]) - moment.timestamp()) <= _NEAR.total_seconds()
    return any(
        stamp.startswith(starts) or (name in stamp and (year in stamp or not re.search(r"\d{4}", stamp)))
        for year, name, starts in _months_near(moment)
    )


def _is_clock_reading(stamp: str, before: str, change: Change, moment: datetime | None) -> bool:
    """A date may as well be a birthday, or part of a model's name."""
    name = str(change.location[-1]) if change.location else ""
    has_time = bool(_TIME_OF_DAY.search(stamp))
    if not has_time and (_VERSION.search(name) or re.search(r"[A-Za-z0-9][-@]$", before)):
        return False
    if moment and _is_near(stamp, moment):
        return True
    if change.part == "body" and change.location and change.location[0] in providers.TOOL_FIELDS:
        return False  # an example in a tool's description
    return has_time or moment is None or bool(_CLOCK.search(f"{name} {before}"))


def _field_rules(change: Change, body: Any, is_echoed: bool) -> tuple[Rule, ...]:
    """The rule that a replay would offer for a value that is nothing but a timestamp or an id, if it names a field."""
    other = _LAST_DIGIT.sub(lambda digit: "0" if digit[0] == "1" else "1", str(change.recorded))
    next_run = Change(change.part, change.location, change.recorded, type(change.recorded)(other))
    found = finder.variations([next_run], body, lambda value: is_echoed)
    return tuple(finder.rules_for([one for one in found if one.field], ""))


def _values(form: Form) -> Iterator[Change]:
    parts: dict[Part, Any] = {"path": form.path, "query": form.query, "header": form.headers, "body": form.body.value}
    for part, tree in parts.items():
        yield from (Change(part, at, value, value) for at, value in leaves(tree) if not isinstance(value, Binary))


def find(cassette: Cassette, config: Config, *, dates_only: bool = False) -> Iterator[LintFinding]:
    transcript, moment = Transcript(cassette, config), _recorded_at(cassette)
    echoes = Echoes(cassette)
    bound: set[str] = set()  # a replay puts these back wherever they stand in later requests
    searched: set[int] = set()  # a conversation repeats its history in every request
    for turn in transcript.turns:
        request = transcript.request(turn)
        rules = config.rules(request)
        host, form = rules.alias or request.host, form_of(request, rules, config.defaults)
        to_bind = [str(value) for value in form.body.bound.values()]
        for change in _values(form):
            text = str(change.recorded)
            if len(text) < 8 or (mark := hash((host, change.part, change.location, text))) in searched:
                continue
            searched.add(mark)
            for pattern, rest, spans in kinds.volatile_spans(text):
                mask = Rule("mask", pattern, kinds.VOLATILE[pattern])
                is_time = mask.cause == "timestamp"
                for start, end in spans:
                    value, before = rest[start:end], rest[max(start - 30, 0) : start]
                    if dates_only and not (is_time and _is_date(value)):
                        continue
                    if value in bound or transcript.was_given(value, turn):
                        continue
                    if is_time and not _is_clock_reading(value, before, change, moment):
                        continue
                    is_echoed = echoes.has(value, turn.step)
                    cures: tuple[Rule, ...] = (mask._replace(name="bind_text") if is_echoed else mask,)
                    if value == text:
                        cures = _field_rules(change, form.body.value, is_echoed) or cures
                    if cures[0].name in ("bind", "bind_text"):
                        to_bind.append(value)
                    yield finding(turn, host, change, cures, value)
                    break
        bound.update(to_bind)
