"""A matcher that goes on past each difference, and notes it.

A request that is no recorded call is played as the one that it is most like. A value in it that an answer echoes is
bound there and then, or the agent would be told of a file or a job that it does not have. A request that is like none
is a stray, and is answered as a skipped one. Only a stray that is the agent's work ends the run.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from samerun_cassettes.canonical import headers
from samerun_cassettes.canonical.form import Form
from samerun_cassettes.config import Config
from samerun_cassettes.diff.differences import ABSENT, Change
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.keys import Keyer
from samerun_cassettes.matching.matcher import Hit, Matcher, Skip
from samerun_cassettes.model import Cassette, Message, Request
from samerun_cassettes.noise import finder, kinds, side_traffic
from samerun_cassettes.noise.echoes import leaves
from samerun_cassettes.noise.finder import Variation
from samerun_cassettes.noise.rules import with_rules
from samerun_cassettes.noise.side_traffic import Route

_LOOK_AHEAD = 20  # calls of a route that are compared, beside those that are due
_MOST_STRAYS = 200  # of one route: an agent may ask for ever for what an empty answer lacks


class Place(NamedTuple):
    """A recorded request, or the agent's Nth message after it. A service's answers follow the last step."""

    step: int
    message: int = 0


class Sent(NamedTuple):
    """Something that the agent sent: a request, or a message on the call at `step`."""

    what: Request | Message
    step: int = 0


@dataclass
class Observation:
    """What one lenient replay saw."""

    reached: dict[Place, None] = field(default_factory=dict)  # in order
    variations: list[tuple[Place, Variation]] = field(default_factory=list)
    header_variations: list[tuple[Place, Variation]] = field(default_factory=list)  # those that are only warned of
    # What a tool measured, whether or not it differs.
    timings: list[tuple[Place, Variation]] = field(default_factory=list)
    strays: Counter[Route] = field(default_factory=Counter)
    moved: dict[str, str] = field(default_factory=dict)  # recorded hosts, and the same on the port that was asked
    overtaken: list[int] = field(default_factory=list)  # steps that a later call of their host did not wait for
    sent: list[Sent] = field(default_factory=list)


def name_of(host: str) -> str:
    name, _, port = host.rpartition(":")
    return name if port.isdecimal() else host


def _is_id(one: Variation) -> bool:
    """Whether two paths that differ in this may still be one route."""
    if one.kind == kinds.REWRITTEN or "/" in one.swap.old + one.swap.new:
        return False
    return one.is_known or all(re.search(r"\d", value) for value in (one.swap.old, one.swap.new))


class LenientMatcher(Matcher):
    def __init__(self, cassette: Cassette, config: Config) -> None:
        super().__init__(cassette, config)
        self.seen = Observation()
        self._searched: set[str] = set()  # a conversation repeats its history in every request
        self._routes = [side_traffic.route_of(call.request, self.config) for call in cassette.calls]

    def ask(self, request: Request) -> Hit | Skip | Divergence:
        self.seen.sent.append(Sent(request))
        outcome = super().ask(request)
        if not isinstance(outcome, Divergence):
            return outcome
        clean = self._scrubber.request(request)
        request, route = self.bindings.as_recorded(clean), side_traffic.route_of(clean, self.config)
        step = self._likest(clean, route)
        if step is None:
            if side_traffic.is_work(request) or self.seen.strays[route] >= _MOST_STRAYS:
                return outcome
            self.seen.strays[route] += 1
            return Skip()
        if (host := self.keys[step - 1].host) != route.host:
            self.seen.moved[host] = route.host
        found = self._variations(step, clean)
        if self._adopt(step, found):  # a long list out of order may have hidden the rest
            found += self._variations(step, clean)
        self.seen.variations += [(Place(step), one) for one in found]
        return self._play(step, request, self._keyer.form(request), clean)

    def hear(self, step: int, message: Message) -> int | Divergence:
        self.seen.sent.append(Sent(message, step))
        place = Place(step, self._heard[step] + 1)
        self.seen.reached[place] = None
        outcome = super().hear(step, message)
        expected = self._messages(step)[place.message - 1 : place.message]
        if expected and expected[0].kind == "text":
            recorded_request = self._request(step)
            rules = self.config.rules(recorded_request)
            self._note_timings(place, self._keyer.message(recorded_request.headers, expected[0].data, rules).value)
        if not (isinstance(outcome, Divergence) and expected and expected[0].kind == message.kind != "close"):
            return outcome
        request = self._request(step)
        data = self._scrubber.message(message, request.headers).data
        recorded, sent = (Request("", request.url.partition("?")[0], (), one) for one in (expected[0].data, data))
        found = self._variations(step, sent, recorded)
        self.seen.variations += [(place, one) for one in found]
        self._adopt(step, found)
        bodies = [self._keyer.form(one).body for one in (recorded, self.bindings.as_recorded(sent))]
        self.bindings.learn(self.keys[step - 1].host, step, *bodies)
        self._heard[step] = place.message
        return place.message

    def _likest(self, request: Request, route: Route) -> int | None:
        hosts = [route.host]
        if route.host not in self._by_host:
            hosts = [host for host in self._by_host if name_of(host) == name_of(route.host) and ":" in host]
        due = [step for host in hosts for step in self._candidates(host) + self._shared.nearest(host, request)]
        later = (step for host in hosts for step in self._left.get(host, ()) if self._routes[step - 1][1:] == route[1:])
        ranked: list[tuple[int, int, bool, int]] = []
        for step in dict.fromkeys([*due, *islice(later, _LOOK_AHEAD)]):
            if step not in due and side_traffic.is_work(request) and any(rank[0] == 0 for rank in ranked):
                break
            found = self._variations(step, request)
            elsewhere = [one for one in found if one.change.part in ("method", "path")]
            if all(map(_is_id, elsewhere)):
                rewritten = sum(one.kind == kinds.REWRITTEN for one in found)
                ranked.append((rewritten, sum(not one.is_known for one in found), step not in due, step))
        return min(ranked)[-1] if ranked else None

    def _variations(self, step: int, sent: Request, recorded: Request | None = None) -> list[Variation]:
        """`recorded` is the step's request, unless it is given as one with a message for its body."""
        recorded, unmoved = recorded or self._request(step), None
        if self.bindings.folders.differ:
            unmoved = self._keyer.form(self.bindings.as_recorded(sent, folders=False))
        expected = self._keyer.form(recorded)
        changes = self._changes(recorded, expected, self._keyer.form(self.bindings.as_recorded(sent)), unmoved)
        return finder.variations(changes, expected.body.value, lambda value: self.echoes.has(value, step))

    def _note_timings(self, place: Place, body: Any) -> None:
        """`body` is canonical, so it lacks those that have a rule already."""
        for location, text in leaves(body):
            if isinstance(text, str) and text not in self._searched:
                self._searched.add(text)
                found = finder.timings(text, location, body)
                self.seen.timings += [(place, one) for one in found if not self.echoes.was_told(one.swap.old)]

    def _adopt(self, step: int, found: Sequence[Variation]) -> bool:
        """Takes on, for the rest of this replay, the rules without which it would go astray."""
        needed = [one for one in found if one.is_echoed or one.kind == kinds.ORDER]
        rules = finder.rules_for(needed, self._request(step).path)
        if rules:
            config = with_rules(self._keyer.config, {name_of(self.keys[step - 1].host): rules})
            self._keyer = Keyer(config, self.cassette.run)
        return any(rule.name == "unordered" for rule in rules)

    def _play(self, step: int, request: Request, form: Form, sent: Request) -> Hit:
        hit = super()._play(step, request, form, sent)
        self.seen.reached[Place(step)] = None
        self._note_timings(Place(step), self._body(step).value)
        recorded, request = self._request(step), self.bindings.as_recorded(sent)
        if names := self._headers.differing(recorded, request):
            rules = self.config.rules(recorded)
            sides: list[dict[str, Any]] = [
                headers.watched(one, rules, self.config.defaults) for one in (recorded, request)
            ]
            changes = [Change("header", (name,), *[side.get(name, ABSENT) for side in sides]) for name in names]
            found = finder.variations(changes, None, lambda value: False)
            self.seen.header_variations += [(Place(step), one) for one in found]
        return hit
