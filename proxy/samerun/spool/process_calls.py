"""The calls that belong to a client's process: the latest answers to each distinct request. They stay in memory.

A report may come minutes after its run, so a request keeps its last few different answers, and a run carries the one
that was current when it started. An error never replaces a good answer, since the process goes on with what it has.
"""

from collections import Counter, OrderedDict
from collections.abc import Collection
from typing import NamedTuple

from samerun.spool.sharing import SharedCall
from samerun_addons.fleet.router import ANYWHERE
from samerun_cassettes import limits
from samerun_cassettes.call_list import size_of
from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call, Request
from samerun_cassettes.privacy import tiers
from samerun_cassettes.privacy.credentials import Scrubber

MOST_REQUESTS = 500  # for one client
MOST_BYTES = 8 * limits.MIB

_IN_ALL = 32 * limits.MIB
_MOST_CLIENTS = 10_000
_MOST_ANSWERS = 8


class Remembered(NamedTuple):
    shared: SharedCall
    secrets: tuple[bytes, ...]  # that were removed from it, and that a run's other calls may quote
    size: int


class _Key(NamedTuple):
    host: str
    digest: str
    tier: str


def _gist(call: Call) -> object:
    return call.response and (call.response.status, call.response.body)


def _route(request: Request) -> str:
    return f"{request.method} {request.url.partition('?')[0]}"


class _Client:
    def __init__(self) -> None:
        self.answers: dict[_Key, list[Remembered]] = {}
        self.routes: set[str] = set()
        self.withheld: set[str] = set()  # routes whose tier is none
        self.size = self.dropped = 0

    def add(self, key: _Key, new: Remembered) -> None:
        answers, call = self.answers.setdefault(key, []), new.shared.call
        if answers and call.failed and not answers[-1].shared.call.failed:
            return
        if answers and _gist(call) == _gist(answers[-1].shared.call):
            # A token's answer is the same once the token is removed. Later calls quote the new one.
            answers[-1] = answers[-1]._replace(secrets=tuple(dict.fromkeys(new.secrets + answers[-1].secrets))[:16])
            return
        answers.append(new)
        self.size += new.size
        if len(answers) > _MOST_ANSWERS:
            self.size -= answers.pop(0).size
        self.routes.add(_route(call.request))
        while len(self.answers) > MOST_REQUESTS or self.size > MOST_BYTES:
            self._drop_one()

    def _drop_one(self) -> None:
        """The oldest request to the host that takes the most room: heartbeats go, and the start-up stays."""
        sizes = Counter[str]()
        for key, answers in self.answers.items():
            sizes[key.host] += sum([answer.size for answer in answers])
        host = sizes.most_common(1)[0][0]
        gone = self.answers.pop(next(key for key in self.answers if key.host == host))
        self.size -= sum([answer.size for answer in gone])
        self.dropped += 1
        if len(self.routes) > 2 * MOST_REQUESTS:
            self.routes = {_route(answers[0].shared.call.request) for answers in self.answers.values()}


class ProcessCalls:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._clients: OrderedDict[str, _Client] = OrderedDict()  # by address; the longest silent first
        self._size = 0

    def add(self, shared: SharedCall) -> int:
        """Takes a process call, or any other that repeats one. Gives how many were dropped to make room."""
        is_new_allowed, route = shared.kind == "process", _route(shared.call.request)
        client = self._clients.get(shared.address)
        if not (is_new_allowed or (client and route in client.routes and shared.call.is_repeatable)):
            return 0
        client = self._clients.setdefault(shared.address, _Client())
        self._clients.move_to_end(shared.address)
        if not tiers.may_store(shared.tier):
            if is_new_allowed and len(client.withheld) < MOST_REQUESTS:
                client.withheld.add(route)
            return 0
        scrubber = Scrubber(self._config)
        call = scrubber.call(shared.call)
        form = form_of(call.request, self._config.rules(call.request), self._config.defaults)
        key = _Key(call.request.host, form.digest(), shared.tier)
        if not (is_new_allowed or key in client.answers):
            return 0
        size, dropped = client.size, client.dropped
        client.add(key, Remembered(shared._replace(call=call), tuple(scrubber.values), size_of(call)))
        self._size += client.size - size
        return client.dropped - dropped + self._make_room()

    def needed(self, addresses: Collection[str], started: float, ended: float) -> tuple[list[Remembered], int]:
        """Each answer that was current at a run's start or came during it, and how many are gone."""
        clients = [client for address, client in self._clients.items() if address in addresses or ANYWHERE in addresses]
        found = []
        for client in clients:
            for answers in client.answers.values():
                before = [one for one in answers if one.shared.started + one.shared.call.took <= started]
                found += before[-1:] + [one for one in answers[len(before) :] if one.shared.started <= ended]
        return found, sum(client.dropped + len(client.withheld) for client in clients)

    def _make_room(self) -> int:
        """Empties the clients that have been silent for longest. Each goes on saying what it has lost."""
        dropped = 0
        if len(self._clients) > _MOST_CLIENTS:
            self._size -= self._clients.popitem(last=False)[1].size
        for client in self._clients.values():
            if self._size <= _IN_ALL:
                break
            dropped += len(client.answers)
            client.dropped += len(client.answers)
            self._size -= client.size
            client.answers, client.size = {}, 0
        return dropped
