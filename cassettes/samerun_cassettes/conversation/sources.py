"""Finds the step whose answer an agent gave its model as a tool's result: the right step, or none.

Nothing on the wire ties the two. A step may be the source of a result if it came after the tool call and has the same
answer. Where that leaves a choice, or the answer is as common as `ok`, the step's request also has to hold the words of
the call's arguments. A result is credited only if one step is then left, and no other result could have come from it.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from samerun_cassettes.syntax import jsontext

_WORD = re.compile(r"[^\W_]+")
_COMMON = 12  # characters; an answer this short may be any call's
_MOST_CHOICES = 200


class Claim(NamedTuple):
    """A tool call and its result. Places count the calls that were read, from 0."""

    arguments: Any
    result: str
    called_at: int
    told_at: int


def _canonical(text: str) -> str:
    tree = jsontext.parse(text.encode(), by_value=True)
    return text.strip() if tree is None else jsontext.dump(tree, sort=True).decode()


def _leaves(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(item)
    elif tree is not None and not isinstance(tree, bool):
        yield str(tree)


def _words(*trees: Any) -> set[str]:
    return {word for tree in trees for leaf in _leaves(tree) for word in _WORD.findall(unquote_plus(leaf).casefold())}


class Sources:
    def __init__(self) -> None:
        self._places: defaultdict[int, list[int]] = defaultdict(list)  # by the hash of an answer
        self._requests: dict[int, tuple[str, str]] = {}

    def add(self, place: int, target: str, body: str, answer: str) -> None:
        self._places[hash(_canonical(answer))].append(place)
        self._requests[place] = (target, body)

    def of(self, claims: list[Claim]) -> list[int | None]:
        """The place of each claim's source."""

        @cache
        def asked_at(place: int) -> set[str]:
            target, body = self._requests[place]
            return _words(target, jsontext.parse(body.encode()) or body)

        choices = [self._choices(claim) for claim in claims]
        wanted = Counter(place for places in choices for place in places)
        for index, (claim, places) in enumerate(zip(claims, choices, strict=True)):
            is_sure = len(places) == 1 and wanted[places[0]] == 1 and len(_canonical(claim.result)) > _COMMON
            if places and not is_sure:
                arguments = _words(claim.arguments)
                choices[index] = [place for place in places if arguments <= asked_at(place)]
        wanted = Counter(place for places in choices for place in places)
        return [places[0] if len(places) == 1 and wanted[places[0]] == 1 else None for places in choices]

    def _choices(self, claim: Claim) -> list[int]:
        places = self._places.get(hash(_canonical(claim.result)), [])
        first = bisect_right(places, claim.called_at)
        # A WebSocket that carries both the call and its result was still open during the steps that follow it.
        last = len(places) if claim.told_at == claim.called_at else bisect_left(places, claim.told_at)
        return places[first:last] if last - first <= _MOST_CHOICES else []
