"""The wall clock, time zone and hash seed: what a recording notes of them, and what its replay is given."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from samerun.agent import library
from samerun.agent.launch import RunError
from samerun.reports import terminal
from samerun.session import folders
from samerun.session.settings import Settings
from samerun_cassettes.defaults import numbered
from samerun_cassettes.model import Cassette, Process, Run
from samerun_cassettes.process import is_hash_seed, is_zone

HASH_SEED = "1"  # always the same, so that two recordings are alike and a suite has one process to fork from
SYSTEM_ZONE = Path("/etc/localtime")

_YEARS = range(1986, 2999)  # within what the library takes for a wall time, and within the certificates' life


def _zone_file(name: str) -> Path:
    return Path(os.environ.get("TZDIR") or "/usr/share/zoneinfo", name)


def _zone_in(file: Path) -> str:
    """A zone's name if the file's path has one, and else the rule, such as `JST-9`, that is the file's last line."""
    try:
        content = file.read_bytes() if file.is_file() else b""
    except OSError:
        return ""
    if not content.startswith(b"TZif"):
        return "UTC"  # as the C library has it
    rule = content.removesuffix(b"\n").rpartition(b"\n")[2].decode("latin-1")
    _, has_name, name = os.path.realpath(file).rpartition("/zoneinfo/")
    is_covered = name.endswith("UTC") and rule != "UTC0"  # a mount on a container's link lands on the link's target
    return name if has_name and not is_covered else rule


def local_zone() -> str:
    """As `TZ` spells it. Empty if it cannot be told."""
    zone = os.environ.get("TZ", str(SYSTEM_ZONE)).removeprefix(":") or "UTC"
    if zone.startswith("/"):
        zone = _zone_in(Path(zone))
    return zone if is_zone(zone) else ""


def of_recording() -> Process:
    seed = os.environ.get("PYTHONHASHSEED") or HASH_SEED
    return Process(zone=local_zone(), hash_seed=seed if is_hash_seed(seed) else "", folders=folders.seen())


@cache
def _warn_once(text: str) -> None:
    terminal.warn([text])


def variables(process: Process) -> dict[str, str]:
    """What an agent needs on top of samerun's own environment, to start as `process` says."""
    found = {}
    if process.hash_seed:
        if not is_hash_seed(process.hash_seed):
            raise RunError("the cassette's process.hash_seed is not a whole number from 0 to 4294967295")
        found["PYTHONHASHSEED"] = process.hash_seed
    if process.zone and process.zone != local_zone():
        if not is_zone(process.zone):
            raise RunError("the cassette's process.zone is not a time zone; write it like Europe/Paris")
        is_name = "/" in process.zone and "," not in process.zone
        if is_name and not _zone_file(process.zone).is_file():
            _warn_once(f"this machine lacks the recording's time zone, {process.zone}; install tzdata")
        found["TZ"] = process.zone
    return found


def _recorded_start(cassette: Cassette) -> int | None:
    """A stored run of several turns is dated by its last, which lies `at` seconds after its first."""
    run, outcome = cassette.run, cassette.outcome
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(run.time)
        start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if outcome and outcome.earlier and outcome.ingress and not run.parent:
            start -= outcome.ingress.at or 0.0
        if datetime.fromtimestamp(start, UTC).year in _YEARS:
            return int(start)
    return None


def wanted_start(cassette: Cassette, settings: Settings) -> int | None:
    """The Unix time at which the agent's clock should start, or None for the real clock."""
    if settings.clock is None:
        return _recorded_start(cassette) if numbered(cassette.run.defaults).uses_library else None
    if settings.clock == "real":
        return None
    if (start := _recorded_start(cassette)) is None:
        raise RunError(f"--clock recorded needs a cassette with a `time` from {_YEARS[0]} to {_YEARS[-1]}")
    return start


def held_start(cassette: Cassette, settings: Settings) -> int | None:
    """As `wanted_start`, if there is a library to do it."""
    return None if library.why_absent() else wanted_start(cassette, settings)


def of_replay(cassette: Cassette, settings: Settings) -> Process:
    """The zone goes with the clock. The seed does not."""
    process = cassette.run.process
    return replace(process, zone="") if settings.clock == "real" else process


def forked(new: Run, parent: Cassette, settings: Settings) -> Run:
    """A fork's run has the time and zone that its agent saw, since those are what its requests hold."""
    given, start = of_replay(parent, settings), held_start(parent, settings)
    time = new.time if start is None else f"{datetime.fromtimestamp(start, UTC):%Y-%m-%dT%H:%M:%SZ}"
    process = replace(given, zone=given.zone or local_zone(), folders=folders.forked(parent.run))
    return replace(new, time=time, process=process)


def refused_note(host: str, status: int) -> str:
    return (
        f"{host} answered a live call with {status}, and the agent's clock is held at the recording's time, so its "
        "token or signature may be out of date; --clock real gives it the real time"
    )
