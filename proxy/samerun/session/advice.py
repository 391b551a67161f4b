"""Completes a divergence's remedy with what only a session knows: the cassette's name and the agent's command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from samerun.reports import command_lines

if TYPE_CHECKING:  # the agent starts before the matcher is imported
    from samerun_cassettes.matching.divergence import Divergence, Suggestion


class Advice(NamedTuple):
    source: str
    command: Sequence[str]  # as it was given, with any `{label}`
    filled: Sequence[str]  # for the doctor, which has no cassette to take labels from

    def _line(self, suggestion: "Suggestion") -> str:
        if suggestion.name == "doctor":
            return command_lines.line("doctor", agent=self.filled)
        file = command_lines.as_argument(self.source)
        return command_lines.line(suggestion.name, file, *suggestion.options, agent=self.command)

    def completed(self, found: "Divergence") -> "Divergence":
        commands = tuple(replace(one, line=self._line(one)) for one in found.commands if self.source)
        return replace(found, remedy=command_lines.with_config_file(found.remedy), commands=commands)
