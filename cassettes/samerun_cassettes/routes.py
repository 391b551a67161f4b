"""Requests as a command line names them: 'METHOD HOST/PATH', each part a glob."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from samerun_cassettes.config import Config, host_matches
from samerun_cassettes.model import Request


class Route(NamedTuple):
    method: str
    glob: str


def covers(routes: Collection[Route], request: Request, config: Config) -> bool:
    """A host may be named as it is, or by its `as` name."""
    if not routes:
        return False
    names = (request.host, config.rules(request).alias or request.host)
    return any(
        fnmatchcase(request.method, method) and host_matches(glob, name, request.path)
        for method, glob in routes
        for name in names
    )


def of_hosts(globs: Iterable[str]) -> list[Route]:
    return [Route("*", glob) for glob in globs]
