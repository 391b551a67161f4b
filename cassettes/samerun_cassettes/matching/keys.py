"""The keys of a cassette's calls, under today's configuration."""

from collections import Counter

from msgspec import Struct

from samerun_cassettes.canonical.form import Body, Form, body_of, form_of
from samerun_cassettes.config import Config, Rules
from samerun_cassettes.model import Cassette, Headers, Request, Run


class Key(Struct, frozen=True):
    step: int
    host: str
    index: int
    hash: str

    def __str__(self) -> str:
        return f"{self.host}:{self.index}:{self.hash}"


class Keyer:
    """Gives requests, which hold no credentials, the form by which this run's tier and defaults compare them."""

    def __init__(self, config: Config, run: Run) -> None:
        self.config = config.for_run(run)
        self._tier = run.tier

    def host(self, request: Request) -> str:
        return self.config.rules(request).alias or request.host

    def form(self, request: Request) -> Form:
        if self._tier == "shape":
            from samerun_cassettes.shape import structure

            return structure.form(request, self.config.rules(request), self.config)
        return form_of(request, self.config.rules(request), self.config.defaults)

    def message(self, headers: Headers, data: bytes, rules: Rules) -> Body:
        if self._tier == "shape":
            from samerun_cassettes.shape import structure

            return structure.message(headers, data, rules, self.config)
        return body_of((), data, rules, self.config.defaults)

    def likeness(self, recorded: Request, replayed: Request) -> int:
        """Ranks recorded requests of one form. Only in a shape can those differ."""
        from samerun_cassettes.shape import structure

        return structure.likeness(recorded, replayed)


def keys_of(cassette: Cassette, config: Config) -> list[Key]:
    keyer, counts, keys = Keyer(config, cassette.run), Counter[str](), []
    for step, call in enumerate(cassette.calls, 1):
        host = keyer.host(call.request)
        counts[host] += 1
        keys.append(Key(step, host, counts[host], keyer.form(call.request).digest()))
    return keys
