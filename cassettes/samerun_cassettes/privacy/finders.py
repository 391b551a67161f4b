"""The ways of finding a credential that need no list of names: by the words of a name, by form, and by value."""

from collections.abc import Iterator

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.privacy.environment import environment_of
from samerun_cassettes.privacy.named import named_of
from samerun_cassettes.privacy.names import names_of
from samerun_cassettes.privacy.positions import Found
from samerun_cassettes.privacy.well_known import well_known_of


class Finders:
    """For a version of the defaults that has `secret_rules`."""

    def __init__(self, defaults: Defaults) -> None:
        self.names = names_of(defaults)
        self.named = named_of(defaults)
        self.well_known = well_known_of(defaults)
        self.environment = environment_of(defaults)

    def in_text(self, data: bytes) -> Iterator[Found]:
        yield from self.named.in_text(data)
        yield from self.well_known.in_text(data)
        yield from self.environment.short_values_in(data)
