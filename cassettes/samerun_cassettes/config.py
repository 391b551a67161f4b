"""samerun.yaml, and the rules that it and the built-in ones give for one request."""

import re
import warnings
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field
from msgspec.structs import asdict, force_setattr, replace

from samerun_cassettes.defaults import newest, numbered
from samerun_cassettes.defaults.table import AgentCall, Defaults, SideCall
from samerun_cassettes.errors import ConfigError, reason
from samerun_cassettes.hosts import canonical, in_unicode
from samerun_cassettes.model import Request, Response, Run, header
from samerun_cassettes.syntax import jsonpaths, jsontext, schema

DEFAULT_FILE = Path("samerun.yaml")

StoreTier = Literal["full", "shape", "none"]
Duration = str | float

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_HOST_GLOB = re.compile(r"(?:[A-Za-z0-9_.*?:\[\]!-]|[^\s\x00-\x7f])+(?<!:)(?:/\S*)?")
_COMMAND_NAME = re.compile(r"[a-z0-9_][a-z0-9_-]*")
_HEADER_SOURCE = re.compile(r"header: *([a-z0-9!#$%&'*+.^_`|~-]+)")
_POSIX_CLASS = re.compile(r"\[:(?:al(?:num|pha)|blank|cntrl|x?digit|graph|lower|print|punct|space|upper|word):\]")
_LISTS = (
    "ignore",
    "mask",
    "ignore_query",
    "match_headers",
    "ignore_headers",
    "bind",
    "bind_text",
    "unordered",
    "unordered_text",
)
_CHOICES = ("order", "alias", "skip", "optional", "tier", "shared", "answer", "tolerance")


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


def header_named(source: str) -> str | None:
    """The NAME of header:NAME, in lower case."""
    found = _HEADER_SOURCE.fullmatch(source.strip().lower())
    return found[1] if found else None


def host_matches(glob: str, host: str, path: str = "/") -> bool:
    """Whether a glob of HOST or HOST/PATH covers a request. A glob with no port covers every port."""
    host_glob, slash, path_glob = glob.partition("/")
    host_glob = canonical(host_glob)
    if not host_glob.isascii():
        host, host_glob = in_unicode(host), in_unicode(host_glob)
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    names = (host, name) if name != host else (host, f"{host}:443", f"{host}:80")
    if not any(one == host_glob or fnmatchcase(one, host_glob) for one in names):
        return False
    return not slash or fnmatchcase(path, slash + path_glob)


class FixedAnswer(Struct, frozen=True):
    """What a replay says for a call that it does not play."""

    status: Annotated[int, Meta(ge=200, le=599)] = 200
    headers: dict[str, str | int] = {}
    json: Any = UNSET
    body: str | None = None

    def __post_init__(self) -> None:
        if self.json is not UNSET and self.body is not None:
            raise ValueError("give only one of json and body")
        self.response()

    def response(self) -> Response:
        headers = {name.lower(): str(value) for name, value in self.headers.items()}
        if self.json is UNSET:
            return Response(self.status, tuple(headers.items()), (self.body or "").encode())
        headers.setdefault("content-type", "application/json")
        return Response(self.status, tuple(headers.items()), jsontext.dump(self.json))


class Rules(Struct, frozen=True):
    """One entry of `hosts`, or all the entries that cover a request. None is a choice that no entry has made."""

    ignore: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()
    ignore_query: tuple[str, ...] = ()
    match_headers: tuple[str, ...] = ()
    ignore_headers: tuple[str, ...] = ()
    bind: tuple[str, ...] = ()
    order: Literal["recorded", "any"] | None = None
    alias: str | None = field(name="as", default=None)
    skip: bool | None = None
    optional: bool | None = None
    tier: StoreTier | None = None
    shared: bool | None = None
    answer: FixedAnswer | None = None
    bind_text: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    unordered_text: tuple[str, ...] = ()
    tolerance: Annotated[float, Meta(ge=0, lt=1)] | None = None

    def __post_init__(self) -> None:
        _check_paths(self.ignore + self.bind + self.unordered)
        _check_patterns(self.mask + self.bind_text + self.unordered_text)
        if self.alias:
            force_setattr(self, "alias", canonical(self.alias))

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
    """None where the user has not said: a recorder then applies the default, and a reader what the recorder applied."""

    full: Duration | None = None
    shape: Duration | None = None

    def __post_init__(self) -> None:
        for duration in (self.full, self.shape):
            if duration is not None:
                seconds(duration)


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


class FailIf(Struct, frozen=True):
    """An answer that has all that is given here is a failure."""

    status: Annotated[int, Meta(ge=100, le=599)] | None = None
    body: str | None = None

    def __post_init__(self) -> None:
        if self.status is None and self.body is None:
            raise ValueError("give a status, a body or both")
        if self.body is not None:
            _check_patterns((self.body,))

    def covers(self, response: Response) -> bool:
        if self.status not in (None, response.status):
            return False
        return self.body is None or bool(re.search(self.body, response.body.decode(errors="replace"), re.MULTILINE))


class Ingress(Struct, frozen=True):
    """How to read a service's requests and answers. A source is a JSONPath into the request, or header:NAME."""

    session: str | None = None
    labels: dict[str, str] = {}
    fail_if: tuple[FailIf, ...] = ()

    def __post_init__(self) -> None:
        sources = [*self.labels.values()] if self.session is None else [self.session, *self.labels.values()]
        for source in sources:
            if header_named(source) is None:
                if not source.startswith("$"):
                    raise ValueError(f"{source!r} should be a JSONPath like $.session_id, or like header:x-session")
                jsonpaths.compiled(source)

    def fails(self, response: Response | None, dropped: bool, *, by_body: bool = True) -> bool:
        """Without `by_body`, the rules that read the body are passed over."""
        if dropped or response is None:
            return dropped
        rules = [rule for rule in self.fail_if if by_body or rule.body is None]
        return response.status >= 500 or any(rule.covers(response) for rule in rules)


_NO_RULES = Rules()


@cache
def _built_in(table: Defaults) -> dict[str, Rules]:
    skipped = {glob: Rules(skip=True) for glob in table.trace_uploads}
    return skipped | {glob: Rules(optional=True) for glob in table.cached_downloads}


def _covers(side: SideCall, method: str, host: str, path: str) -> bool:
    is_path = side.method == method and re.fullmatch(side.path, path.removesuffix("/"))
    return bool(is_path) and host_matches(side.host, host)


def _skipped(side: SideCall) -> Rules:
    if not side.answer:
        return Rules(skip=True)
    return Rules(skip=True, answer=FixedAnswer(side.status, {"content-type": "application/json"}, body=side.answer))


def _is_agents(call: AgentCall, user_agent: str, host: str, path: str) -> bool:
    return bool(
        re.match(call.user_agent, user_agent) and re.fullmatch(call.path, path) and host_matches(call.host, host)
    )


def _agents(call: AgentCall) -> Rules:
    rules = Rules(**{name: value for name, value in call._asdict().items() if name in _LISTS})
    if call.side == "optional":  # told that there is nothing, the agent does without, and does not ask again
        return replace(rules, optional=True, answer=FixedAnswer(404))
    return replace(rules, skip=True, answer=FixedAnswer(json={})) if call.side == "skip" else rules


def _overrides(glob: str, rules: Rules, table: Defaults) -> bool:
    """Whether a user's entry switches the built-in ones off. A `mask` for a provider's prompts is not meant to."""
    if rules == _NO_RULES or rules.skip is not None or rules.optional is not None:
        return True
    return "/" in glob and not table.built_in_under_paths


class _File(Struct, frozen=True):
    hosts: dict[str, Rules] = {}
    secrets: Secrets = Secrets()
    shape: Shape = Shape()
    store: StorePolicy = StorePolicy()
    ingress: Ingress = Ingress()
    commands: dict[str, str] = {}
    coding_agents: bool = True  # whether the built-in rules for Claude Code, Codex and Gemini CLI hold

    def __post_init__(self) -> None:
        for name, glob in self.commands.items():
            if not _COMMAND_NAME.fullmatch(name):
                raise ValueError(f"commands: {name!r} stands for a host, so use only a-z, 0-9, '-' and '_' in it")
            if not glob.strip("* "):
                raise ValueError(f"commands: {name} needs a glob on its command line, such as '*policy_server.py*'")


class Config(_File, frozen=True, dict=True):
    """What the user wrote, on top of one version of the defaults: the newest, until `for_run` gives a cassette's."""

    defaults: Defaults = field(default_factory=newest)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process is given the number of the defaults, since a table is known by its identity."""
        return _unpickled, (asdict(self) | {"defaults": self.defaults.number},)

    def for_run(self, run: Run) -> "Config":
        return self.under(numbered(run.defaults))

    def under(self, table: Defaults) -> "Config":
        return self if table is self.defaults else replace(self, defaults=table)

    def rules(self, request: Request) -> Rules:
        """Every entry that covers the request, by its host or its `as` name, on top of the built-in ones."""
        user_agent = header(request.headers, "user-agent") if self.coding_agents else ""
        return self._remembered(request.method, request.host, request.path, user_agent)

    def keep_rules(self, request: Request) -> list[KeepIf]:
        """The entries of `keep_if` that cover the request, by its host or its `as` name."""
        return [
            rule
            for rule in self.store.keep_if
            if any(
                host_matches(rule.host, name, request.path)
                for name in (request.host, self.rules(request).alias)
                if name
            )
        ]

    @cached_property
    def _remembered(self) -> Callable[[str, str, str, str], Rules]:
        return lru_cache(4096)(self._rules)

    def _rules(self, method: str, host: str, path: str, user_agent: str) -> Rules:
        aliases = [rules.alias for glob, rules in self.hosts.items() if rules.alias and host_matches(glob, host, path)]
        names = (host, *aliases[-1:])
        own, built_in = (
            {glob: rules for glob, rules in entries.items() if any(host_matches(glob, name, path) for name in names)}
            for entries in (self.hosts, _built_in(self.defaults))
        )
        sides = [side for side in self.defaults.side_calls if any(_covers(side, method, name, path) for name in names)]
        calls = [
            one for one in self.defaults.agent_calls if any(_is_agents(one, user_agent, name, path) for name in names)
        ]
        base = reduce(Rules.then, [*built_in.values(), *map(_skipped, sides), *map(_agents, calls)], _NO_RULES)
        if any(_overrides(glob, rules, self.defaults) for glob, rules in own.items()):
            # Only the choice is the user's: a client that they skip has to parse its answer all the same.
            base = replace(base, skip=None, optional=None, answer=base.answer if base.skip else None)
        return reduce(Rules.then, own.values(), base)


def _unpickled(fields: dict[str, Any]) -> Config:
    fields["defaults"] = numbered(fields["defaults"])
    return Config(**fields)


def parse(tree: Any) -> Config:
    """Raises ValueError."""
    if not isinstance(tree, dict):
        raise ValueError("expected a mapping with keys such as 'hosts'")
    hosts = tree.get("hosts")
    if not isinstance(hosts, dict):
        return Config(**asdict(schema.convert(tree, _File)))
    for glob in hosts:
        if not _HOST_GLOB.fullmatch(str(glob)):
            raise ValueError(f"hosts: {glob!r} is not a glob of HOST or HOST/PATH, such as '*.example.test/v1/*'")
    entries = {str(glob): schema.convert(rules or {}, Rules, f"hosts[{glob!r}]") for glob, rules in hosts.items()}
    return Config(**asdict(replace(schema.convert(tree | {"hosts": None}, _File), hosts=entries)))


def load(path: Path | None = None) -> Config:
    """The configuration in `path`; with no path, in ./samerun.yaml if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    from samerun_cassettes.syntax import yamltext

    path = path or DEFAULT_FILE
    try:
        tree = yamltext.load(path.read_bytes())
        return Config() if tree is None else parse(tree)
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {path}: {reason(error)}") from error
    except ValueError as error:
        raise ConfigError(f"bad configuration in {path}: {error}") from error
