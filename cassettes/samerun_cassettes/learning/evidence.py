"""Weighs several replays of one cassette: what is noise, and what is a real change.

A difference is noise if the replays also differ among themselves. One that is the same in every replay is noise only if
it is of a kind that quick replays are known to agree on, such as a file's time. Where the evidence is thin it counts as
real, since a missing rule shows at the next replay and a wrong one never does.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from samerun_cassettes.config import Config
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.learning.lenient import Observation, Place, name_of
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.noise import finder, kinds, side_traffic
from samerun_cassettes.noise.finder import Variation
from samerun_cassettes.noise.rules import Rule
from samerun_cassettes.noise.side_traffic import Route

_FIRST_EPHEMERAL_PORT = 32768
_DAY = 86400
_LETTERS = re.compile(r"(?<![0-9A-Za-z])[A-Za-z]{2,}(?=[_-])")
_ON_A_TIMER = Rule("optional", "true", "content", why="side traffic: it is asked for more or less often")
_NOT_FOUND = Rule("answer", "404", "content", why="for a call that the recording lacks")


class Sighting(NamedTuple):
    place: Place
    variation: Variation
    is_noise: bool


@dataclass
class Judgement:
    """`noise` is by host and path. Rules for it are made later, once every cassette has been seen."""

    noise: list[tuple[str, str, Variation]] = field(default_factory=list)
    rules: list[tuple[str, Rule]] = field(default_factory=list)  # for whole hosts and routes
    real: list[tuple[str, Variation | None, str]] = field(default_factory=list)  # the host, and a sentence


def _is_today(stamp: str, now: float) -> bool:
    if stamp[:10].isdigit():
        return abs(int(stamp[:10]) - now) < _DAY
    numbers = {int(number) for number in re.findall(r"\d+", stamp)}
    for day in (time.gmtime(now + days * _DAY) for days in (-1, 0, 1)):
        if stamp.startswith((time.strftime("%Y-%m-%d", day), time.strftime("%Y%m%d", day))):
            return True
        if time.asctime(day)[4:7] in stamp and day.tm_mday in numbers:
            return True
    return False


def _may_be_steady(one: Variation, clocks: Sequence[float]) -> bool:
    """Whether an unchanged agent could send this same new value in every replay."""
    swap, is_result = one.swap, one.place == "tool-result"
    if one.kind == kinds.TIMESTAMP:
        is_time_of_day = bool(re.match(r"\d\d?:", swap.new))
        if is_time_of_day:
            return is_result or bool(re.search(r"(?i)\b(?:now|current|time|it is)\b", swap.before[-40:]))
        return any(_is_today(swap.new, now) for now in clocks)
    if one.kind == kinds.DURATION:
        return not swap.form or kinds.is_measured(swap.before) or (is_result and "." in swap.old + swap.new)
    if one.kind == kinds.PORT:
        return min(float(swap.old), float(swap.new)) >= _FIRST_EPHEMERAL_PORT
    if one.kind == kinds.ORDER:
        return one.place in ("tools", "tool-result")
    if one.kind == kinds.FILE_ORDER:
        return is_result
    return one.kind in (*kinds.OF_FILES, kinds.PROCESS_ID, kinds.MACHINE_ID, kinds.LAST_DIGITS, kinds.SIZE)


def _varies(one: Variation, values: Sequence[str]) -> bool:
    """`values` has what each replay sent in its place."""
    new = set(values) - {one.swap.old}
    if one.is_known:
        return len(set(values)) > 1
    if len(new) < 2:
        return False  # a flag that flips is not made up
    # A name that all the replays gave to their new values, and the recording did not, has been changed.
    shared = set.intersection(*[set(_LETTERS.findall(value)) for value in new])
    return one.kind != kinds.UNKNOWN or shared <= set(_LETTERS.findall(one.swap.old))


def _sightings(
    replays: Sequence[Observation], found: Sequence[Sequence[tuple[Place, Variation]]], clocks: Sequence[float]
) -> Iterator[Sighting]:
    same: defaultdict[tuple[object, ...], dict[int, Variation]] = defaultdict(dict)
    places: dict[tuple[object, ...], Place] = {}
    for number, variations in enumerate(found):
        counts = Counter[tuple[object, ...]]()
        for place, one in variations:
            key: tuple[object, ...] = (place, one.change.part, one.change.location, one.swap.old)
            counts[key] += 1
            key = (*key, counts[key])
            same[key][number], places[key] = one, place
    for key, by_replay in same.items():
        first = next(iter(by_replay.values()))
        values = [
            by_replay[number].swap.new if number in by_replay else first.swap.old
            for number, replay in enumerate(replays)
            if places[key] in replay.reached
        ]
        is_noise = any(_varies(one, values) or _may_be_steady(one, clocks) for one in by_replay.values())
        yield from (Sighting(places[key], one, is_noise) for one in by_replay.values())


def _with_followers(sightings: Sequence[Sighting]) -> list[Sighting]:
    """A text that names the items of a list, in the list's order, is noise if that order is.

    The list may be in an earlier request, since a lenient replay notes its order only once.
    """
    lists = [one for one in sightings if one.is_noise and one.variation.kind == kinds.ORDER]

    def follows(text: Sighting, listed: Sighting) -> bool:
        swap, change = text.variation.swap, listed.variation.change
        sides = ((change.recorded, swap.old.split("\0")), (change.replayed, swap.new.split("\0")))
        return all(
            len(names) == len(items) and all(str(name) in item for name, item in zip(names, items, strict=True))
            for names, items in sides
        )

    return [
        one._replace(is_noise=True)
        if one.variation.kind == kinds.TEXT_ORDER and any(follows(one, listed) for listed in lists)
        else one
        for one in sightings
    ]


def sentence(change: Change) -> str:
    return differences.shown(change).sentence()


class _Judge:
    def __init__(self, cassette: Cassette, config: Config, replays: Sequence[Observation], clocks: Sequence[float]):
        self._config, self._replays, self._clocks = config.for_run(cassette.run), replays, clocks
        self._own = len(cassette.calls)
        self._calls: list[Call] = [*cassette.calls, *(cassette.outcome.turns if cassette.outcome else ())]
        self._routes = [side_traffic.route_of(call.request, self._config) for call in self._calls]
        self._moved = {name_of(host) for replay in replays for host in replay.moved}
        self._side: dict[Route, Rule] = {}
        self._result = Judgement()

    def judge(self, owed: Sequence[int], *, were_whole: bool) -> Judgement:
        found = [replay.variations for replay in self._replays]
        sightings = _with_followers(list(_sightings(self._replays, found, self._clocks)))
        self._repeats()
        self._strays()
        self._reports(sightings)
        if were_whole:
            self._unused(owed)
        self._order()
        self._ports()
        self._values(sightings)
        for route, rule in self._side.items():
            others = [one for one in self._routes if one.host == route.host]
            is_all = all(one in self._side and self._side[one].name == rule.name for one in others)
            rules = [rule, _NOT_FOUND] if rule == _ON_A_TIMER else [rule]
            self._result.rules += [
                (self._host(route), one._replace(path="" if is_all else route.path)) for one in rules
            ]
        return self._result

    def _host(self, route: Route) -> str:
        name = name_of(route.host)
        return f"{name}:*" if name in self._moved and name != route.host else route.host

    def _steps(self, route: Route) -> list[int]:
        return [step for step in range(1, self._own + 1) if self._routes[step - 1] == route]

    def _may_skip(self, route: Route) -> bool:
        calls = [self._calls[step - 1] for step in self._steps(route)]
        if any(side_traffic.is_work(call.request) for call in calls):
            return False
        return route.is_named_as_report or all(map(side_traffic.tells_nothing, calls))

    def _skip(self, route: Route, why: str) -> None:
        self._side[route] = Rule("skip", "true", "content", why=f"side traffic: {why}")

    def _real(self, route: Route, text: str, variation: Variation | None = None) -> None:
        self._result.real.append((self._host(route), variation, text))

    def _repeats(self) -> None:
        """What an agent asks its provider again, only to hear the same, is on a timer: a slow run asks more often."""
        providers = {
            route.host
            for route, call in zip(self._routes, self._calls, strict=True)
            if side_traffic.is_work(call.request)
        }
        for route, count in Counter(self._routes[: self._own]).items():
            if count > 1 and route.method == "GET" and route.host in providers:
                calls = [self._calls[step - 1] for step in self._steps(route)]
                rules = self._config.rules(calls[0].request)
                if side_traffic.are_repeats(calls) and not (rules.skip or rules.answer):
                    self._side[route] = _ON_A_TIMER

    def _strays(self) -> None:
        for route in dict.fromkeys(route for replay in self._replays for route in replay.strays):
            if route in self._side:
                continue
            comes_and_goes = len({replay.strays[route] for replay in self._replays}) > 1
            if self._may_skip(route) and (comes_and_goes or route.is_named_as_side):
                self._skip(route, "a replay makes calls that the recording lacks")
            elif route.method == "GET" and comes_and_goes and self._steps(route):
                self._side[route] = _ON_A_TIMER
            else:
                self._real(route, f"{route.host}: {route.method} {route.path} is a call that the recording lacks")

    def _reports(self, sightings: Sequence[Sighting]) -> None:
        """A report that differs is skipped. Other side traffic is, only if it varies past all narrow rules."""
        for place, one, is_noise in sightings:
            route = self._routes[place.step - 1]
            is_wild = is_noise and one.kind == kinds.REWRITTEN and route.is_named_as_side
            if place.step > self._own or route in self._side:
                continue
            if (route.is_named_as_report or is_wild) and self._may_skip(route):
                self._skip(route, "it is new in each run")

    def _unused(self, owed: Sequence[int]) -> None:
        last = max(
            (place.step for replay in self._replays for place in replay.reached if place.step <= self._own), default=0
        )
        for step in owed:
            route, call = self._routes[step - 1], self._calls[step - 1]
            made = [Place(step) in replay.reached for replay in self._replays]
            if all(made) or route in self._side:
                continue
            was_cached = route.method in ("GET", "HEAD") and step < last and not self._result.real
            if not side_traffic.is_work(call.request) and (any(made) or route.is_named_as_side or was_cached):
                self._side[route] = Rule("optional", "true", "content", why="side traffic: a replay may not ask")
            else:
                self._real(route, f"step {step} ({route.host}): {route.method} {route.path} was not asked for")
                return

    def _order(self) -> None:
        for step in sorted({step for replay in self._replays for step in replay.overtaken}):
            route = self._routes[step - 1]
            if route in self._side or not any(Place(step) in replay.reached for replay in self._replays):
                continue
            steps = {at for at, one in enumerate(self._routes, 1) if one.host == route.host and one not in self._side}
            orders = {tuple(place for place in replay.reached if place.step in steps) for replay in self._replays}
            if len(orders) > 1:
                rule = Rule("order", "any", "content", why="its calls come in another order in each run")
                self._result.rules.append((self._host(route), rule))
            else:
                self._real(route, f"step {step} ({route.host}): {route.method} {route.path} came later than recorded")

    def _ports(self) -> None:
        for host in dict.fromkeys(host for replay in self._replays for host in replay.moved):
            asked = {replay.moved[host] for replay in self._replays if host in replay.moved}
            name, ports = name_of(host), [one.rpartition(":")[2] for one in (host, *asked)]
            if len(asked) > 1 or all(port.isdecimal() and int(port) >= _FIRST_EPHEMERAL_PORT for port in ports):
                alias = name if not name.startswith("[") else "loopback.local"
                self._result.rules.append((f"{name}:*", Rule("as", alias, "content", why="a port")))
            else:
                self._result.real.append((host, None, f"{host} is now {min(asked)}"))

    def _values(self, sightings: Sequence[Sighting]) -> None:
        warned = _sightings(self._replays, [replay.header_variations for replay in self._replays], self._clocks)
        changed = {id(one.change) for _, one, is_noise in sightings if not is_noise}
        headers = [one for one in warned if one.is_noise and one.variation.field]
        timings = [
            Sighting(place, one, is_noise=True)
            for place, one in self._replays[0].timings
            if finder.rules_for([one], "")
        ]
        for place, one, is_noise in [*sightings, *headers, *timings]:
            if one.kind == kinds.SIZE and id(one.change) in changed:
                continue  # it follows from the real change, which is reported
            route, request = self._routes[place.step - 1], self._calls[place.step - 1].request
            if route in self._side and self._side[route].name == "skip":
                continue
            if is_noise and finder.rules_for([one], request.path):
                self._result.noise.append((self._host(route), request.path, one))
                continue
            where = f"step {place.step}" if place.step <= self._own else "the service's answer"
            if place.message:
                where += f", message {place.message}"
            note = "; it varies, but no narrow rule covers it" if is_noise else ""
            self._real(route, f"{where} ({route.host}): {sentence(one.change)}{note}", one)


def judge(
    cassette: Cassette,
    config: Config,
    replays: Sequence[Observation],
    *,
    owed: Sequence[int],
    were_whole: bool,
    clocks: Sequence[float],
) -> Judgement:
    """`owed` are the steps that a replay has to play, and `clocks` the times that the agent may take for now."""
    return _Judge(cassette, config, replays, clocks).judge(owed, were_whole=were_whole)
