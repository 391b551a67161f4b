"""Puts a cassette's labels into a command. A label is data: it never picks the program, and never becomes code."""

import re
from collections.abc import Mapping, Sequence

from samerun_cassettes.errors import CassetteError

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")
_CODE_FOLLOWS = re.compile(r"-[a-z]{0,2}[ce]|--eval")  # as in sh -c, python -c and node -e
_INERT = re.compile(r"[\w@%+=:,./-]*")


def with_labels(command: Sequence[str], labels: Mapping[str, str]) -> list[str]:
    def fill(before: str, argument: str) -> str:
        def value(found: re.Match[str]) -> str:
            name, is_whole = found[1], found[0] == argument
            if name not in labels:
                if is_whole:
                    raise CassetteError(f"the command has {argument}, but the run has no label {name!r}")
                return found[0]
            is_code = _CODE_FOLLOWS.fullmatch(before) and (not is_whole or command[0].endswith("sh"))
            if "\0" in labels[name] or (is_code and not _INERT.fullmatch(labels[name])):
                raise CassetteError(
                    f"the label {name!r} cannot go inside {before} code; pass it as an argument of its own"
                )
            return labels[name]

        return _PLACEHOLDER.sub(value, argument)

    return [command[0], *map(fill, command, command[1:])]
