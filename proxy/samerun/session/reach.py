"""What the preloaded library is to do in an agent: in a recording, and in a replay of one cassette."""

from functools import cache

from samerun.agent import library
from samerun.agent.library import Plan
from samerun.reports import terminal
from samerun.session import clock
from samerun.session.settings import Settings
from samerun_cassettes.defaults import numbered
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Cassette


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


def for_recording(intercept: bool | None) -> Plan | None:
    return _if_possible(Plan(intercepts=intercept is not False), is_required=bool(intercept))


def for_replay(cassette: Cassette, settings: Settings) -> Plan | None:
    by_default = numbered(cassette.run.defaults).uses_library
    intercepts = by_default if settings.intercept is None else settings.intercept
    plan = Plan(intercepts=intercepts, clock_start=clock.wanted_start(cassette, settings))
    return _if_possible(plan, is_required=bool(settings.intercept) or settings.clock == "recorded")
