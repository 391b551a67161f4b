"""The name of a stored cassette, which says all that expiry needs, so that nothing is opened or decrypted for it.

Invariants:
- A cassette is in a store exactly when its folder and its name read as an `StoredFile`. A copy is a plain file.
- A name begins with its run's start, so names sort by time, and a listing can begin at any time.
- No text from a client is in a name: the run id is there as a hash.
- A file is never changed. A late report makes a new revision, whose token differs in its last two digits.
"""

import math
import os
import re
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple, cast, get_args

from samerun_cassettes.config import Config, Retain, seconds
from samerun_cassettes.model import Cassette, Outcome

Ending = Literal["failed", "passed", "unknown", "unfinished"]
Kind = Literal["full", "shape", "shared"]  # a run in one of the tiers, or a pack of calls that runs refer to
KINDS: tuple[Kind, ...] = get_args(Kind)
TIERS: tuple[Kind, ...] = ("full", "shape")
Identity = tuple[int, str, str]

_DAY = 86400
_DEFAULT_LIFETIMES: dict[Kind, int] = {"full": 3 * _DAY, "shared": 3 * _DAY, "shape": 90 * _DAY}

FILE_NAME = re.compile(
    rf"(\d{{8}}T\d{{6}}Z)-([0-9a-f]{{16}})-([0-9a-f]{{12}})-({'|'.join(get_args(Ending))})-(\d{{1,30}})s\.cassette"
)
_NAME = re.compile(rf"(?:^|/)(full|shape|shared)/{FILE_NAME.pattern}\Z")


def digest(run_id: str) -> str:
    import hashlib  # late: it loads OpenSSL, and an agent waits while its cassette's name is checked

    return hashlib.sha256(run_id.encode(errors="replace")).hexdigest()[:16]


def ending_of(outcome: Outcome | None) -> Ending:
    if outcome is None or outcome.kept == "unfinished":
        return "unfinished"
    return "unknown" if outcome.failed is None else "failed" if outcome.failed else "passed"


def lifetime(retain: Retain, tier: Kind, otherwise: int | None = None) -> int:
    """In seconds. Where the configuration is silent it is `otherwise`, or else the default."""
    configured = retain.shape if tier == "shape" else retain.full
    if configured is not None:
        return math.ceil(seconds(configured))
    return _DEFAULT_LIFETIMES[tier] if otherwise is None else otherwise


def epoch(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp())


def iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(moment, 253402300799)))


def stamp(moment: float) -> str:
    """How the names of runs that started in this second begin."""
    return iso(max(moment, 0)).replace("-", "").replace(":", "")


def new_token() -> str:
    return f"{os.urandom(5).hex()}00"


def revised(token: str) -> str:
    """The token of the next revision; past the last, that of another cassette."""
    revision = int(token[-2:], 16) + 1
    return f"{stem_of(token)}{revision:02x}" if revision <= 0xFF else revised(new_token())


def stem_of(token: str) -> str:
    """What the revisions of a cassette have in common."""
    return token[:-2]


class StoredFile(NamedTuple):
    started: int  # seconds since 1970
    digest: str  # of the run id
    token: str  # tells apart the cassettes of one run id; a full cassette and its shape twin share it
    tier: Kind
    ending: Ending
    lifetime: int  # seconds, as the recorder was configured

    @property
    def identity(self) -> Identity:
        """What a cassette has in common with its twin and its revisions."""
        return self.started, self.digest, stem_of(self.token)

    @property
    def key(self) -> str:
        return f"{self.tier}/{stamp(self.started)}-{self.digest}-{self.token}-{self.ending}-{self.lifetime}s.cassette"

    def expires(self, config: Config) -> int:
        """A reader that has no retention of its own follows the recorder's, and so cannot delete early by accident."""
        return self.started + lifetime(config.store.retain, self.tier, self.lifetime)

    def is_expired(self, config: Config) -> bool:
        return time.time() >= self.expires(config)


def has_expired(cassette: Cassette) -> bool:
    """Whether a cassette has expired since it was read."""
    return cassette.expires is not None and time.time() >= cassette.expires


def parse(name: str) -> StoredFile | None:
    """The entry that a path, URL or key ends with."""
    found = _NAME.search(name)
    if not found:
        return None
    tier, moment, run, token, ending, life = found.groups()
    try:
        return StoredFile(epoch(moment), run, token, cast(Kind, tier), cast(Ending, ending), int(life))
    except ValueError:
        return None


def at_key(key: str) -> StoredFile | None:
    """The entry that has exactly this key."""
    entry = parse(key)
    return entry if entry and entry.key == key else None


def superseded(entries: Iterable[StoredFile]) -> list[StoredFile]:
    """Those of which there is a later revision."""
    latest: set[tuple[Identity, Kind]] = set()
    older = []
    for entry in sorted(entries, key=lambda entry: entry.token, reverse=True):
        key = (entry.identity, entry.tier)
        if key in latest:
            older.append(entry)
        latest.add(key)
    return older


def living(entries: Iterable[StoredFile], config: Config) -> list[StoredFile]:
    """Each run once, oldest first: its full cassette while that lives, and then its shape twin."""
    runs = [entry for entry in entries if entry.tier != "shared" and not entry.is_expired(config)]
    best: dict[Identity, StoredFile] = {}
    for entry in sorted(set(runs).difference(superseded(runs)), key=lambda entry: entry.tier):  # `full` sorts first
        best.setdefault(entry.identity, entry)
    return sorted(best.values())
