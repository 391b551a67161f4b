"""samerun.yaml, and the rules that it and the built-in ones give for one request."""

import re
import warnings
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from samerun_cassettes import jsonpaths, known, schema
from samerun_cassettes.errors import ConfigError, reason
from samerun_cassettes.model import Request

DEFAULT_FILE = Path("samerun.yaml")

StoreTier = Literal["full", "shape", "none"]
Duration = str | float

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_HOST_GLOB = re.compile(r"[A-Za-z0-9_.*?:\[\]!-]+(?<!:)(?:/\S*)?")
_POSIX_CLASS = re.compile(r"\[:(?:al(?:num|pha)|blank|cntrl|x?digit|graph|lower|print|punct|space|upper|word):\]")
_LISTS = ("ignore", "mask", "ignore_query", "match_headers", "bind")
_CHOICES = ("order", "alias", "skip", "optional", "tier")


def seconds(duration: Duration) -> float:
    """Raises ValueError unless `duration` is a number of seconds, or reads like 90s, 10m, 72h or 90d."""
    found = _DURATION.fullmatch(str(duration).strip().lower())
    if not found:
        raise ValueError(f"{duration!r} is not a duration; write it like 60s, 10m, 72h or 90d")
    return float(found[1]) * _SECONDS[found[2]]


def _check_patterns(patterns: tuple[str, ...]) -> None:
    for pattern in patterns:
        try:
            matches_nothing = re.compile(pattern).fullmatch("")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
        if matches_nothing:
            raise ValueError(f"the pattern {pattern!r} matches empty text, and so everywhere")
        if posix := _POSIX_CLASS.search(pattern):
            why = "which Python reads as those characters; write a class like [0-9] or \\d"
            warnings.warn(f"the pattern {pattern!r} has {posix[0]}, {why}", stacklevel=1)


def _check_paths(paths: tuple[str, ...]) -> None:
    for path in paths:
        jsonpaths.compiled(path)


def host_matches(glob: str, host: str, path: str = "/") -> bool:
    """Whether a glob of HOST or HOST/PATH covers a request. A glob with no port covers every port."""
    host_glob, slash, path_glob = glob.partition("/")
    host_glob = host_glob.lower()
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    names = (host, name) if name != host else (host, f"{host}:443", f"{host}:80")
    if not any(one == host_glob or fnmatchcase(one, host_glob) for one in names):
        return False
    return not slash or fnmatchcase(path, slash + path_glob)


class Rules(Struct, frozen=True):
    """One entry of `hosts`, or all the entries that cover a request. None is a choice that no entry has made."""

    ignore: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()
    ignore_query: tuple[str, ...] = ()
    match_headers: tuple[str, ...] = ()
    bind: tuple[str, ...] = ()
    order: Literal["recorded", "any"] | None = None
    alias: str | None = field(name="as", default=None)
    skip: bool | None = None
    optional: bool | None = None
    tier: StoreTier | None = None

    def __post_init__(self) -> None:
        _check_paths(self.ignore + self.bind)
        _check_patterns(self.mask)

    def then(self, later: "Rules") -> "Rules":
        lists = {name: getattr(self, name) + getattr(later, name) for name in _LISTS}
        choices = {name: getattr(later, name) for name in _CHOICES if getattr(later, name) is not None}
        return replace(self, **lists, **choices)


class Secrets(Struct, frozen=True):
    headers: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_paths(self.fields)
        _check_patterns(self.patterns)


class Shape(Struct, frozen=True):
    keep: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_paths(self.keep)


class KeepIf(Struct, frozen=True):
    host: str = "*"
    status: int | None = None


class Retain(Struct, frozen=True):
    full: Duration = "72h"
    shape: Duration = "90d"

    def __post_init__(self) -> None:
        seconds(self.full)
        seconds(self.shape)


class StorePolicy(Struct, frozen=True):
    sample: Annotated[float, Meta(ge=0, le=1)] = 0.01
    keep_if: tuple[KeepIf, ...] = ()
    tier: StoreTier = "full"
    idle: Duration = "60s"
    hold: Duration = "10m"
    retain: Retain = Retain()
    recipients: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        seconds(self.idle)
        seconds(self.hold)


_NO_RULES = Rules()
_BUILT_IN = {glob: Rules(skip=True) for glob in known.TRACE_UPLOADS}
_BUILT_IN |= {glob: Rules(optional=True) for glob in known.CACHED_DOWNLOADS}


class Config(Struct, frozen=True, dict=True):
    hosts: dict[str, Rules] = {}
    secrets: Secrets = Secrets()
    shape: Shape = Shape()
    store: StorePolicy = StorePolicy()

    def rules(self, request: Request) -> Rules:
        """Every entry that covers the request, by its host or its `as` name, on top of the built-in ones."""
        return self._remembered(request.host, request.path)

    @cached_property
    def _remembered(self) -> Callable[[str, str], Rules]:
        return lru_cache(4096)(self._rules)

    def _rules(self, host: str, path: str) -> Rules:
        aliases = [rules.alias for glob, rules in self.hosts.items() if rules.alias and host_matches(glob, host, path)]
        names = (host, *aliases[-1:])
        own, built_in = (
            {glob: rules for glob, rules in entries.items() if any(host_matches(glob, name, path) for name in names)}
            for entries in (self.hosts, _BUILT_IN)
        )
        # A `mask` for a provider's prompts is not meant to bring back its trace uploads, so it overrides nothing.
        if any(
            "/" in glob or rules == _NO_RULES or (rules.skip, rules.optional) != (None, None)
            for glob, rules in own.items()
        ):
            built_in = {}
        return reduce(Rules.then, [*built_in.values(), *own.values()], _NO_RULES)


def parse(tree: Any) -> Config:
    """Raises ValueError."""
    if not isinstance(tree, dict):
        raise ValueError("expected a mapping with keys such as 'hosts'")
    hosts = tree.get("hosts")
    if not isinstance(hosts, dict):
        return schema.convert(tree, Config)
    for glob in hosts:
        if not _HOST_GLOB.fullmatch(str(glob)):
            raise ValueError(f"hosts: {glob!r} is not a glob of HOST or HOST/PATH, such as '*.example.test/v1/*'")
    entries = {str(glob): schema.convert(rules or {}, Rules, f"hosts[{glob!r}]") for glob, rules in hosts.items()}
    return replace(schema.convert(tree | {"hosts": None}, Config), hosts=entries)


def load(path: Path | None = None) -> Config:
    """The configuration in `path`; with no path, in ./samerun.yaml if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    from samerun_cassettes import yamltext

    path = path or DEFAULT_FILE
    try:
        tree = yamltext.load(path.read_bytes())
        return Config() if tree is None else parse(tree)
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {path}: {reason(error)}") from error
    except ValueError as error:
        raise ConfigError(f"bad configuration in {path}: {error}") from error
