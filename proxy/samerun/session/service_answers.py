"""Compares a service's answer to an ingress request with the recorded one."""

from msgspec.structs import replace

from samerun_cassettes.canonical.form import Body, Form
from samerun_cassettes.config import Config
from samerun_cassettes.diff import differences
from samerun_cassettes.matching import allowances, misses
from samerun_cassettes.matching.divergence import Divergence, Sent
from samerun_cassettes.matching.keys import Key, Keyer
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.privacy.credentials import Scrubber

_ENDINGS = {"complete": "complete", "dropped": "a drop", "open": "unfinished"}


def _step_after(cassette: Cassette, turn: int) -> int:
    """An answer has no step of its own, so it is reported at the one that follows its turn's calls."""
    if not turn:
        return len(cassette.calls) + 1
    return max((step for step, call in enumerate(cassette.calls, 1) if 0 < call.turn <= turn), default=0) + 1


def is_comparable(recorded: Call) -> bool:
    """False if the recorded client left before any answer came."""
    return recorded.response is not None or recorded.end != "open"


def compared(
    cassette: Cassette, recorded: Call, replayed: Call, config: Config
) -> tuple[Body, Body, list[differences.Change]]:
    """The two bodies, and where they differ."""
    config = config.for_run(cassette.run)
    request, scrubber, keyer = recorded.request, Scrubber(config), Keyer(config, cassette.run)
    pair = (recorded.response, scrubber.call(replayed).response)
    rules = config.rules(request)
    old, new = (keyer.message(one.headers if one else (), one.body if one else b"", rules) for one in pair)
    changes = [one for one in differences.between_bodies(old, new) if not allowances.is_allowed(one, request, scrubber)]
    return old, new, changes


def difference(cassette: Cassette, turn: int, recorded: Call, replayed: Call, config: Config) -> Divergence | None:
    """The status, the body and a drop count, under the rules of the request's host. `turn` is 0 for the run's own."""
    request, keyer = recorded.request, Keyer(config, cassette.run)
    old, new, changes = compared(cassette, recorded, replayed, config)
    was, now = (one.status if one else "no answer" for one in (recorded.response, replayed.response))
    status = []
    if was != now:
        status.append(differences.Difference("status", was, now))
    elif recorded.response and recorded.end not in ("open", replayed.end):
        status.append(differences.Difference("the ending", _ENDINGS[recorded.end], _ENDINGS[replayed.end]))
    if not (changes or status):
        return None
    hashes = [Form(str(code), "", {}, {}, body).digest() for code, body in ((was, old), (now, new))]
    last = len(cassette.outcome.turns) if cassette.outcome else 1
    key = Key(_step_after(cassette, turn), keyer.host(request), turn or last, hashes[0])
    asked = misses.Asked(request, key.host, hashes[1], key.step)
    found = misses.changed(asked, key, changes or [differences.Change("body", (), was, now)], old.value, None)
    shown = (*status, *(found.differences if changes else ()))
    remedy = "Every call matched, so the service's own code or local inputs changed its answer."
    if replayed.error:
        remedy = f"The service {replayed.error}."
    elif now in (401, 403):
        remedy = "A cassette holds no credentials. Give the service one with --trigger-header 'NAME: VALUE'."
        remedy += " If it takes a token of today's for one from the future, add --clock real."
    has_rule = not status and found.cause in ("timestamp", "random-id", "order") and "\n" in found.remedy
    which = f"answer to turn {turn} of {last}" if turn else "answer"
    summary = f"in the service's {which}, {shown[0].sentence()}"
    answer = Scrubber(config.for_run(cassette.run)).call(replayed).response
    sent = Sent.of(answer.headers, answer.body) if answer else None
    return replace(
        found, differences=shown, summary=summary, sent=sent, commands=(), remedy=found.remedy if has_rule else remedy
    )
