"""The turns of each session, so that a kept run can carry those before it. It does no I/O and reads no clock."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass

from samerun_cassettes.config import StoreTier

MOST_TURNS = 100  # that one run carries

_REMEMBERED = 50_000


@dataclass(slots=True)
class SessionTurns:
    count: int = 0
    turns: tuple[str, ...] = ()  # the tokens of the latest, oldest first
    tier: StoreTier = "full"  # the strictest so far: each turn's prompt repeats the earlier ones

    def add(self, token: str) -> None:
        self.count += 1
        self.turns = (*self.turns, token)[-MOST_TURNS:]


class Sessions:
    """A session id comes from a client, and may be a credential. Only its hash is kept, and only in memory."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[bytes, SessionTurns] = OrderedDict()

    def get(self, service: str, session_id: str) -> SessionTurns:
        key = hashlib.sha256(f"{service} {session_id}".encode(errors="replace")).digest()[:16]
        session = self._sessions.setdefault(key, SessionTurns())
        self._sessions.move_to_end(key)
        if len(self._sessions) > _REMEMBERED:
            self._sessions.popitem(last=False)
        return session
