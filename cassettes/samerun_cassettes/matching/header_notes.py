"""Headers that differ between two requests that match, and the warning about them.

A warning may go to a CI log, so it holds the names of headers and never their values.
"""

import json
from collections.abc import Iterable

from samerun_cassettes import words
from samerun_cassettes.canonical import headers
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import newest
from samerun_cassettes.matching import allowances
from samerun_cassettes.model import Request, Run

_MOST_HOSTS = 5
_MOST_NAMES = 10


def _cookies_agree(one: str, other: str) -> bool:
    """A cookie on one side only is no difference: a client drops those that have expired since the recording."""
    old, new = (dict(pair.strip().partition("=")[::2] for pair in text.split(";")) for text in (one, other))
    return all(old[name] == new[name] or allowances.is_removed(old[name]) for name in old.keys() & new.keys())


class HeaderNotes:
    def __init__(self, config: Config, run: Run) -> None:
        self._config, self._run = config.for_run(run), run
        self._secret = {name.lower() for name in config.secrets.headers}
        self._first_steps: dict[str, dict[str, int]] = {}  # by host, and then by header

    def differing(self, recorded: Request, replayed: Request) -> list[str]:
        """The headers to warn of. Both requests are without their credentials."""
        if recorded.headers == replayed.headers:
            return []
        rules, defaults = self._config.rules(recorded), self._config.defaults
        old, new = (headers.watched(request, rules, defaults) for request in (recorded, replayed))
        is_shape, is_foreign = self._run.tier == "shape", not self._run.id
        if is_shape or allowances.gives_no_headers(recorded):
            old, new = {}, {}  # there is nothing to compare them with
        if not is_shape and (is_foreign or allowances.gives_no_headers(recorded)):
            # These count, but such a call may leave them out.
            given = headers.counted(recorded, rules, defaults)
            new |= {
                name: value for name, value in headers.counted(replayed, rules, defaults).items() if name not in given
            }
            new = {name: value for name, value in new.items() if name in old or name not in newest().implied_headers}
        return [
            name
            for name in old | new
            if old.get(name) != new.get(name) and not self._is_excused(name, old.get(name), new.get(name))
        ]

    def _is_excused(self, name: str, old: str | None, new: str | None) -> bool:
        if name == "cookie":
            return _cookies_agree(old or "", new or "")
        if name in self._secret:
            return True
        if old is None:
            return allowances.is_removed(new or "")
        return allowances.is_removed(old, filtered=not self._run.id)

    def add(self, host: str, step: int, names: Iterable[str]) -> None:
        for name in names:
            self._first_steps.setdefault(host, {}).setdefault(name, step)

    @property
    def notes(self) -> list[str]:
        notes = [_note(host, steps) for host, steps in list(self._first_steps.items())[:_MOST_HOSTS]]
        if more := len(self._first_steps) - len(notes):
            notes.append(f"headers that do not count also differ on {words.counted(more, 'more host')}")
        return notes


def _note(host: str, first_steps: dict[str, int]) -> str:
    names = list(first_steps)[:_MOST_NAMES]
    more = f" and {len(first_steps) - len(names)} more" if len(first_steps) > len(names) else ""
    subject = f"the headers {', '.join(names)}{more} differ" if len(names) > 1 else f"the header {names[0]} differs"
    rule = f"hosts: {{{json.dumps(host)}: {{match_headers: {json.dumps(names)}}}}}"
    return (
        f"{subject} from the recording, first at step {min(first_steps.values())} ({host}), and did not count. "
        f"If it matters, add this to samerun.yaml, and if not, the same with ignore_headers: {rule}"
    )
