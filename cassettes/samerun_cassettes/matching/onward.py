"""How a run may go on past a request that missed, without doing what cannot be undone.

`--live` covers every method, so it is offered only for a model call or a GET, and only as widely as the recording has
nothing else there. Any other request could pay, send or delete, and is offered a stub.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from samerun_cassettes.config import host_matches
from samerun_cassettes.matching.divergence import Suggestion, replay_with
from samerun_cassettes.model import Request
from samerun_cassettes.model_calls import is_model_call
from samerun_cassettes.noise.finder import path_glob
from samerun_cassettes.words import shared_start


class Onward(NamedTuple):
    flag: Literal["--live", "--stub"]
    value: str
    unanswered: str = ""  # the HOST/PATH that needs a rule, if the recording has no answer for the stub to give

    @property
    def advice(self) -> str:
        advice = f"go on from here with {shlex.join(self.command.options)}"
        return advice if self.flag == "--live" else f"{advice}, which sends nothing"

    @property
    def command(self) -> Suggestion:
        return replay_with(self.flag, self.value)


def _is_harmless(request: Request) -> bool:
    return (request.method in ("GET", "HEAD") and request.protocol == "http") or is_model_call(request)


def _host_glob(host: str) -> str:
    return host if host.startswith("[") else re.sub(r"[*?\[]", r"[\g<0>]", host)


def glob_of(request: Request, host: str) -> str:
    """HOST/PATH, for this request and those that differ from it by an id."""
    return _host_glob(host) + path_glob(request.path)


def harmless_paths(recorded: Iterable[Request]) -> dict[str, bool]:
    """Whether each path had only harmless requests. The first of a method stands for the rest, which are not parsed."""
    seen: set[tuple[str, str]] = set()
    paths: dict[str, bool] = {}
    for request in recorded:
        if (request.method, request.path) not in seen:
            seen.add((request.method, request.path))
            paths[request.path] = paths.get(request.path, True) and _is_harmless(request)
    return paths


def past(request: Request, host: str, paths: Mapping[str, bool], due: Request | None) -> Onward:
    """`paths` is `harmless_paths` of the run's requests to that host. `due` is the one that it differs from."""
    narrow, harmful = glob_of(request, host), [path for path, is_harmless in paths.items() if not is_harmless]
    if _is_harmless(request) and not any(host_matches(narrow, host, path) for path in harmful):
        return Onward("--live", narrow if harmful or not paths else _host_glob(host))
    if not due or due.method != request.method:
        return Onward("--stub", f"{request.method} {narrow}", unanswered=narrow)
    if not host_matches(narrow, host, due.path):  # a stub has to cover the answer that it gives
        shared = request.path[: shared_start(request.path, due.path)].rpartition("/")[0]
        narrow = f"{_host_glob(host)}{path_glob(shared)}/*"
    return Onward("--stub", f"{request.method} {narrow}")
