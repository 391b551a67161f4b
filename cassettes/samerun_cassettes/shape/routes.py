"""Which segments of a path are a route, and so are kept."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote

from samerun_cassettes.config import Config, host_matches
from samerun_cassettes.defaults import places as known
from samerun_cassettes.model import Request
from samerun_cassettes.protocols import grpc
from samerun_cassettes.shape import names

ANY = "*"

_VERSION = re.compile(r"v\d\d?(?:\.\d)?(?:(?:alpha|beta)\d?)?")


def method_of(request: Request) -> str:
    return request.method if request.method in known.METHODS else "OTHER"


def _first_name(segments: list[str]) -> Iterator[tuple[int, str]]:
    for index, segment in enumerate(segments[1:], 1):
        if _VERSION.fullmatch(segment) or names.is_plain_name(segment):
            yield index, segment
        if not _VERSION.fullmatch(segment):
            return


def _listed(segments: list[str], config: Config) -> dict[int, str] | None:
    for route in config.shape.routes:
        globs = route.split("/")
        if len(globs) == len(segments) and all(map(fnmatchcase, segments, globs)):
            return {index: glob for index, glob in enumerate(globs) if glob == segments[index]}
    return None


def _in_host_globs(segments: list[str], request: Request, config: Config) -> Iterator[tuple[int, str]]:
    """The words that an entry of `hosts` looks for in this path, so that it covers the shape too."""
    hosts = (request.host, config.rules(request).alias or request.host)
    for glob in (*config.hosts, *config.defaults.trace_uploads, *config.defaults.cached_downloads):
        covers_path = "/" in glob and fnmatchcase(request.path, glob[glob.index("/") :])  # the quicker half first
        if covers_path and any(host_matches(glob, host, request.path) for host in hosts):
            for part in glob.split("/")[1:]:
                if (word := part.replace("*", "")) and fnmatchcase(word, part):
                    yield from ((index, word) for index, one in enumerate(segments) if fnmatchcase(one, part))


def route_of(request: Request, config: Config, protocol_route: re.Match[str] | None = None) -> list[str]:
    """The path's segments, with a `*` for each one, or for the part of one, that is not kept."""
    path, end = request.path, ""
    if grpc.names_method(request):
        return path.split("/")
    if protocol_route:
        path, end = path[: protocol_route.start()], protocol_route[0]
        if protocol_route.groups() and not names.is_protocol_word(unquote(protocol_route[1])):
            start, stop = (at - protocol_route.start() for at in protocol_route.span(1))
            end = end[:start] + ANY + end[stop:]
    segments = path.split("/")
    listed = _listed(request.path.split("/"), config)
    kept = dict(_in_host_globs(segments, request, config)) | (dict(_first_name(segments)) if listed is None else listed)
    return [kept.get(index, ANY) if segment else "" for index, segment in enumerate(segments)] + end.split("/")[1:]
