"""Values that the agent makes up afresh on each run, paired with the ones that it made up in the recording.

A request is put in the recording's terms before it is matched: first its folders, then its values. An answer goes the
other way. Pairs are one to one, so a value that the recording used twice has to be used twice again.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from samerun_cassettes.canonical.form import Body
from samerun_cassettes.canonical.ruled import BoundText
from samerun_cassettes.diff.differences import Change, Part
from samerun_cassettes.matching.folders import FolderBindings, FolderPair
from samerun_cassettes.matching.values import ValueSwaps, is_long
from samerun_cassettes.model import Call, Request, header
from samerun_cassettes.protocols import mcp
from samerun_cassettes.syntax.jsonpaths import Location
from samerun_cassettes.wire import events

_RpcIds = dict[tuple[mcp.Role, str | int], str | int]
_Partners = MutableMapping[tuple[str, str], str]  # by the pattern, for a short value, and by the value


class _Pair(NamedTuple):
    """What two bodies have at one bound place."""

    part: Part
    location: Location
    old: Any
    new: Any
    text: BoundText | None = None
    is_same_rule: bool = True

    @property
    def is_long(self) -> bool:
        return is_long(str(self.old), str(self.new))

    @property
    def is_swappable(self) -> bool:
        return self.old != self.new and type(self.old) in (str, int) and type(self.new) in (str, int)

    def key(self, value: Any) -> tuple[str, str]:
        return self.text.pattern if self.text and not is_long(str(value)) else "", str(value)


def _pairs(recorded: Body, replayed: Body) -> Iterator[_Pair]:
    for location, old in recorded.bound.items():
        yield _Pair("body", location, old, replayed.bound.get(location, old))
    for place, text in recorded.texts.items():
        if new := replayed.texts.get(place):
            yield _Pair(cast(Part, place[0]), place[1], text.value, new.value, text, text.pattern == new.pattern)


def echoes_bound(change: Change, recorded: Body, replayed: Body) -> bool:
    """Whether a text differs only as bound values do, in the very request that first has those values."""
    if change.is_bound or not (isinstance(change.recorded, str) and isinstance(change.replayed, str)):
        return False
    swaps = ValueSwaps(of_answers=False)
    for pair in _pairs(recorded, replayed):
        if change.part == "header" and (pair.old, pair.new) == (change.recorded, change.replayed):
            return True
        if pair.is_swappable and pair.is_long:
            swaps.add(str(pair.new), str(pair.old))
    return swaps.text(change.replayed) == change.recorded


class Bindings:
    def __init__(self) -> None:
        self.version = 0  # grows whenever an answer might come out differently
        self.folders = FolderBindings()
        self._to_replayed, self._to_recorded = ValueSwaps(of_answers=True), ValueSwaps(of_answers=False)
        self._replayed: _Partners = {}  # of each recorded value
        self._recorded: _Partners = {}
        self._ids_by_host: defaultdict[str, _RpcIds] = defaultdict(dict)
        self._ids_by_step: defaultdict[int, _RpcIds] = defaultdict(dict)

    def pair_folders(self, pairs: Sequence[FolderPair]) -> None:
        self.folders = FolderBindings(pairs)
        self.version += self.folders.differ

    def conflicts(self, recorded: Body, replayed: Body) -> list[Change]:
        """Where the replay has a new id and the recording used one again, or the reverse. That is a real change."""
        partners, owners = ChainMap({}, self._replayed), ChainMap({}, self._recorded)
        found = []
        for pair in _pairs(recorded, replayed):
            old, new = str(pair.old), str(pair.new)
            if not (pair.text or is_long(old) or is_long(new)):
                continue  # a counter, say, which may well come twice
            if pair.is_long and pair.key(new) in self._replayed:  # it has been put in the recording's terms
                fits = old == new or self._replayed.get(pair.key(old)) == new
            elif old == new and not pair.text and pair.key(old) in self._replayed:
                fits = True
            else:
                fits = partners.setdefault(pair.key(old), new) == new and owners.setdefault(pair.key(new), old) == old
            if not (fits and pair.is_same_rule):
                found.append(Change(pair.part, pair.location, pair.old, pair.new, is_bound=True))
        return found

    def learn(self, host: str, step: int, recorded: Body, replayed: Body) -> None:
        """Pairs up the values in two bodies that matched."""
        for pair in _pairs(recorded, replayed):
            old, new = str(pair.old), str(pair.new)
            is_known = pair.key(old) in self._replayed
            self._replayed.setdefault(pair.key(old), new)
            self._recorded.setdefault(pair.key(new), old)
            if not pair.is_swappable or (is_known and pair.text):
                continue
            if pair.text:
                self._to_replayed.add_text(pair.text, new, self._to_recorded)
            elif pair.location:
                self._to_replayed.add(old, new, str(pair.location[-1]))
                self._to_recorded.add(new, old, str(pair.location[-1]))
            self.version += 1
        for place, old_id in recorded.rpc_ids.items():
            key, new_id = (place[1], old_id), replayed.rpc_ids.get(place, old_id)
            self.version += self._ids_by_host[host].get(key, old_id) != new_id
            self._ids_by_host[host][key] = self._ids_by_step[step][key] = new_id

    def learn_folders(self, recorded: Request, replayed: Request) -> None:
        """Of two requests that matched. `replayed` is as it was sent."""
        if self.folders.differ:
            self.version += self.folders.learn(recorded, replayed)

    def data_as_recorded(self, data: bytes, *, folders: bool = True) -> bytes:
        return self._to_recorded.data(self.folders.to_recorded.data(data) if folders else data)

    def as_recorded(self, request: Request, *, folders: bool = True) -> Request:
        """The request, as it would read had the agent made up the recorded values."""
        return self._to_recorded.request(self.folders.to_recorded.request(request) if folders else request)

    def answer_as_recorded(self, call: Call) -> Call:
        """The agent's own answer to a request, with the recorded values and folders."""
        if call.response is None:
            return call
        swaps = (self.folders.to_recorded, self._to_recorded)
        return replace(
            call, response=events.rewrite(call.response, lambda said: swaps[1].payloads(swaps[0].payloads(said)))
        )

    def as_replayed(self, host: str, step: int, call: Call) -> Call:
        """The call, with the replay's values in its answer. An answer may come on another call's stream."""
        if not self.version or call.response is None:
            return call
        ids = ChainMap(self._ids_by_step[step], self._ids_by_host[host])
        kind = header(call.response.headers, "content-type").lower()
        is_protobuf = "proto" in kind or "grpc" in kind

        def change(payloads: list[bytes]) -> list[bytes]:
            payloads = self._to_replayed.payloads(payloads)
            if not is_protobuf:
                payloads = self.folders.to_replayed.payloads(payloads)
            return [mcp.answer_with(payload, ids) for payload in payloads]

        response = events.rewrite(call.response, change)
        response = replace(response, headers=self._to_replayed.headers(response.headers))
        changed = iter(change([message.data for message in call.messages if message.sender == "service"]))
        messages = tuple(
            replace(message, data=next(changed)) if message.sender == "service" else message
            for message in call.messages
        )
        return replace(call, response=response, messages=messages)
