"""What the preloaded library is to do in an agent: in a recording, and in a replay of one cassette."""

from collections.abc import Mapping
from functools import cache

from msgspec.structs import replace

from samerun.agent import library
from samerun.agent.library import Plan
from samerun.intercept.commands import STUB
from samerun.reports import terminal
from samerun.session import clock
from samerun.session.settings import Settings
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import numbered
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Cassette, Process


@cache
def _say_what_is_off(why: str) -> None:
    terminal.warn([f"{why}; so a client that ignores HTTPS_PROXY is not recorded, and a replay's clock is not held"])


def _if_possible(plan: Plan, *, is_required: bool) -> Plan | None:
    if plan == Plan():
        return None
    if why := library.why_absent():
        if is_required:
            raise SamerunError(why)
        if library.is_supported():  # elsewhere there is nothing that the user could do about it
            _say_what_is_off(why)
        return None
    return plan


def commands_of(config: Config, process: Process) -> dict[str, str]:
    """A cassette's own rules hold where the configuration has none of that name, so that no recorded tool is run."""
    return process.commands | config.commands


def with_commands(process: Process, config: Config) -> Process:
    return replace(process, commands=commands_of(config, process))


def _standing_in(plan: Plan, commands: Mapping[str, str]) -> Plan:
    if not commands:
        return plan
    if why := library.why_absent():
        raise SamerunError(f"{why}; so these commands can be neither recorded nor replayed: {', '.join(commands)}")
    if len(commands) > library.MOST_COMMANDS:
        raise SamerunError(f"there are {len(commands)} commands, and at most {library.MOST_COMMANDS} can be named")
    return plan._replace(commands=tuple(commands.values()), stub=STUB)


def for_recording(intercept: bool | None, commands: Mapping[str, str] = {}) -> Plan | None:
    return _if_possible(_standing_in(Plan(intercepts=intercept is not False), commands), is_required=bool(intercept))


def for_replay(cassette: Cassette, settings: Settings, config: Config) -> Plan | None:
    by_default = numbered(cassette.run.defaults).uses_library
    intercepts = by_default if settings.intercept is None else settings.intercept
    plan = Plan(intercepts=intercepts, clock_start=clock.wanted_start(cassette, settings))
    plan = _standing_in(plan, commands_of(config, cassette.run.process))
    return _if_possible(plan, is_required=bool(settings.intercept) or settings.clock == "recorded")
