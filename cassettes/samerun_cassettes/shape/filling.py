"""Puts filler in a run's JSON, text, URLs and forms."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from samerun_cassettes.config import Config
from samerun_cassettes.defaults import providers
from samerun_cassettes.defaults.places import Places
from samerun_cassettes.model import Request
from samerun_cassettes.shape import names, standins
from samerun_cassettes.shape.places import NOWHERE
from samerun_cassettes.shape.routes import ANY, route_of
from samerun_cassettes.shape.trees import DEEPEST_STRING, Walk
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import forms

_ID_KEY = re.compile(r"(?:^|_)(?:ids?|IDs?)$|[a-z](?:Ids?|IDs?)$|^progressToken$")
_LINK = re.compile(r"(?:(?:http|ws)s?://|/(?!/))[!-~]{0,4096}")
_FENCED = re.compile(r"(```(?:json)?\n)([\[{][^`]*+)(```)")
_NEVER = 4_102_444_800  # far off, both as a duration and as a Unix time
_LINK_DEPTH = 20


class Filler(Walk):
    def __init__(self, config: Config, requests: Iterable[Request]) -> None:
        super().__init__(config)
        self.standins = standins.StandIns()
        self._config = config
        self._called: set[tuple[str, ...]] = set()
        for request in requests:
            route = route_of(Request("GET", request.url), config)
            self._called |= {(request.host, *route), ("", *route)}

    def scalar(self, value: Any, key: str, is_link: bool, depth: int) -> Any:
        if isinstance(value, bool):
            return False
        is_id = is_link or bool(_ID_KEY.search(key))
        if isinstance(value, str):
            return self._string(value, is_id, depth)
        if isinstance(value, int) and is_id:
            return self.standins.identifier(value)
        if value > 0 and key.lower() in providers.EXPIRY_FIELDS:
            return _NEVER
        return standins.number(value)

    def members(self, members: dict[str, Any], plain: set[str], places: Places, depth: int) -> dict[str, Any]:
        result = {}
        for key, value in members.items():
            if key in plain:
                result[key] = self.member(members, key, places, depth)
            else:
                standin = self.standins.text(key, unique=True)
                result[standin] = self.value(value, "", places.get("*", NOWHERE), depth)
        return result

    def text(self, text: str) -> str:
        return str(self.value(text, "", NOWHERE, 0))

    def name(self, name: str) -> str:
        return name if self.is_field_name(name) else self.standins.text(name, unique=True)

    def form(self, encoded: bytes, depth: int = 0) -> str:
        fields = []
        for raw_name, raw_value in forms.fields(encoded):
            name = raw_name.decode(errors="replace")
            if raw_value is None:  # with no `=`, it is a value
                fields.append(quote(self.standins.text(name, unique=True), safe=""))
            else:
                value = self.field(name, raw_value.decode(errors="replace"), depth)
                fields.append(f"{quote(self.name(name), safe='')}={quote(value, safe='')}")
        return "&".join(fields)

    def url(self, request: Request, route: list[str], depth: int = 0) -> str:
        parts, segments = urlsplit(request.url), []
        # A model's name may span segments, so the originals are at hand only up to it.
        for kept, original in zip(route, request.path.split("/"), strict=False):
            if ANY in kept:
                hidden = unquote(original.removesuffix(kept.partition(ANY)[2])) or ANY
                kept = kept.replace(ANY, quote(self.standins.text(hidden, unique=True), safe=""))
            elif kept:
                self.kept.add(unquote(kept.partition(":")[0]))
            segments.append(kept)
        origin = f"{parts.scheme}://{request.host}" if parts.scheme else ""
        query = self.form(parts.query.encode(errors="replace"), depth)
        url = origin + "/".join(segments)
        return f"{url}?{query}" if query else url

    def _string(self, text: str, is_id: bool, depth: int) -> str:
        if text == names.REMOVED:
            return text
        if depth < DEEPEST_STRING:
            if _LINK.fullmatch(text) and (link := self._link(text, depth)):
                return link
            if "```" in text and (fenced := self._fenced(text, depth)):
                return fenced
        return self.standins.text(text, unique=is_id)

    def _link(self, text: str, depth: int) -> str | None:
        """A URL on a route that the run called is shaped as that call's is, so that the agent can follow it."""
        with suppress(ValueError):
            request = Request("GET", text)
            route = route_of(request, self._config)
            if (request.host, *route) in self._called:
                return self.url(request, route, depth + _LINK_DEPTH)
        return None

    def _fenced(self, text: str, depth: int) -> str | None:
        """Prose around a Markdown block of JSON, which is how a model answers when it is asked for JSON."""
        for found in _FENCED.finditer(text):
            if (tree := jsontext.parse(found[2].encode(errors="replace"))) is not None:
                inner = jsontext.dump(self.tree(tree, NOWHERE, depth + _LINK_DEPTH)).decode()
                before = "\n".rjust(found.start(), "x") if found.start() else ""
                after = "\n".ljust(len(text) - found.end(), "x") if found.end() < len(text) else ""
                return f"{before}{found[1]}{inner}\n{found[3]}{after}"
        return None
