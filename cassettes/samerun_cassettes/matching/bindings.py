"""Values that the agent makes up afresh on each run, paired with the ones that it made up in the recording."""

import re
from collections import ChainMap, defaultdict
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.canonical.form import Body
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.model import Call, Headers, Request
from samerun_cassettes.protocols import mcp
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import events

_DISTINCTIVE = 8  # a shorter value, such as 7, is changed only in a JSON field of the same name

_RpcIds = dict[tuple[mcp.Role, str | int], str | int]


def _spelled(name: str | int, value: Any) -> bytes:
    data = jsontext.dump(value).strip(b'"')
    return data if len(data) >= _DISTINCTIVE else jsontext.dump({str(name): value})[1:-1]


def echoes_bound(change: Change, recorded: Body, replayed: Body) -> bool:
    """Whether a header differs only as a bound value does, in the very request that first has that value."""
    pair = (change.recorded, change.replayed)
    return change.part == "header" and any(pair == (old, replayed.bound.get(at)) for at, old in recorded.bound.items())


class _Swaps:
    def __init__(self) -> None:
        self.pairs: dict[bytes, bytes] = {}

    def apply(self, data: bytes) -> bytes:
        present = [old for old in self.pairs if old.rpartition(b'":')[2] in data]
        if not present:
            return data
        present.sort(key=len, reverse=True)
        # A value stands alone: 12345678 is not swapped inside 123456789.
        choices = b"|".join(b"(%s)" % re.escape(old).replace(b'":', rb'"\s*:\s*', 1) for old in present)
        pattern = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=%%[0-9A-F]{2}))(?:%s)(?![0-9A-Za-z]|\.[0-9])" % choices
        return re.sub(pattern, lambda found: self.pairs[present[(found.lastindex or 1) - 1]], data)

    def in_headers(self, headers: Headers) -> Headers:
        return tuple(
            (name, self.apply(value.encode("latin-1", "replace")).decode("latin-1")) for name, value in headers
        )


class Bindings:
    def __init__(self) -> None:
        self.version = 0  # grows whenever an answer might come out differently
        self._to_replayed, self._to_recorded = _Swaps(), _Swaps()
        self._paired: set[bytes] = set()  # recorded values
        self._ids_by_host: defaultdict[str, _RpcIds] = defaultdict(dict)
        self._ids_by_step: defaultdict[int, _RpcIds] = defaultdict(dict)

    def conflicts(self, recorded: Body, replayed: Body) -> list[Change]:
        """Where the replay has a new id and the recording used one again, or the reverse. That is a real change."""
        pairs = [(location, old, replayed.bound.get(location, old)) for location, old in recorded.bound.items()]
        return [
            Change("body", location, old, new, is_bound=True)
            for location, old, new in pairs
            if new != old
            and any(len(data) >= _DISTINCTIVE + 2 and data in self._paired for data in map(jsontext.dump, (old, new)))
        ]

    def learn(self, host: str, step: int, recorded: Body, replayed: Body) -> None:
        """Pairs up the values in two bodies that matched."""
        for location, old in recorded.bound.items():
            new = replayed.bound.get(location, old)
            self._paired.add(jsontext.dump(old))
            if new != old and location and isinstance(old, str | int) and isinstance(new, str | int):
                before, after = _spelled(location[-1], old), _spelled(location[-1], new)
                if before.startswith(b'"') != after.startswith(b'"'):
                    before, after = (jsontext.dump({str(location[-1]): value})[1:-1] for value in (old, new))
                self._to_replayed.pairs[before], self._to_recorded.pairs[after] = after, before
                self.version += 1
        for place, old_id in recorded.rpc_ids.items():
            key, new_id = (place[1], old_id), replayed.rpc_ids.get(place, old_id)
            self.version += self._ids_by_host[host].get(key, old_id) != new_id
            self._ids_by_host[host][key] = self._ids_by_step[step][key] = new_id

    def data_as_recorded(self, data: bytes) -> bytes:
        return self._to_recorded.apply(data)

    def as_recorded(self, request: Request) -> Request:
        """The request, as it would read had the agent made up the recorded values."""
        swaps = self._to_recorded
        if not swaps.pairs:
            return request
        url = swaps.apply(request.url.encode()).decode()
        return Request(request.method, url, swaps.in_headers(request.headers), swaps.apply(request.body))

    def as_replayed(self, host: str, step: int, call: Call) -> Call:
        """The call, with the replay's values in its answer. An answer may come on another call's stream."""
        if not self.version or call.response is None:
            return call
        ids = ChainMap(self._ids_by_step[step], self._ids_by_host[host])

        def change(payload: bytes) -> bytes:
            return mcp.answer_with(self._to_replayed.apply(payload), ids)

        response = events.rewrite(call.response, lambda payloads: [change(payload) for payload in payloads])
        response = replace(response, headers=self._to_replayed.in_headers(response.headers))
        messages = tuple(
            replace(message, data=change(message.data)) if message.sender == "service" else message
            for message in call.messages
        )
        return replace(call, response=response, messages=messages)
