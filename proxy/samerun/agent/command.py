"""Puts a cassette's labels into a command. A label is data: it never picks the program, and never becomes code.

A label that is a plain word may go anywhere. Any other is refused where code may stand. An interpreter's options are
not parsed: all that follows its name counts as code, until a word has plainly given it its program. For a program that
is not known, the signs are a flag such as -c, and the punctuation around the label.
"""

import os
import re
from collections.abc import Mapping, Sequence

from samerun_cassettes.errors import CassetteError

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")
_INERT = re.compile(r"[\w@%+=:,./-]*")
_INTERPRETER = re.compile(
    r"(?:[a-z]{0,4}sh|i?python|pypy|node(?:js)?|deno|bun|tsx|perl|ruby|php|lua|julia|Rscript|[gmn]?awk)[\d.]*t?"
)
_JOINS_ITS_ARGUMENTS = ("ssh", "pwsh", "powershell", "su", "runuser")  # and runs them all as one piece of code
_JOINS_IF_FIRST = ("watch", "parallel")  # elsewhere these are ordinary words
_CODE_FLAG = re.compile(r"-[A-Za-z]*c|-c[a-z]{1,3}|-[a-z]{0,2}[eE]|-S|--(?:eval|command|exec|execute|split-string)")
_PROGRAM_FOLLOWS = re.compile(r"--|-[A-Za-z]*[cem]|--eval")
_SCRIPT = re.compile(r"[\w@+./-]+\.(?:py|pyz|sh|[cm]?[jt]s|rb|pl|php|lua|jl|R)")
_PUNCTUATION = re.compile(r"[;|`]|&&|\$\(|\w\(")


def _is_option(word: str) -> bool:
    return word.startswith(("-", "+"))


def _awaits_program(words: Sequence[str]) -> bool:
    """Whether an interpreter among `words` may take the next word for code."""
    is_waiting = has_program = is_unsure = False
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        name = os.path.basename(word)
        if not has_program and (name in _JOINS_ITS_ARGUMENTS or (not before and name in _JOINS_IF_FIRST)):
            return True
        starts_one = _INTERPRETER.fullmatch(name) and (not has_program or _CODE_FLAG.fullmatch(after))
        gives_more_code = is_unsure and (_CODE_FLAG.fullmatch(word) or word in ("-p", "--print", "-r"))
        if starts_one or gives_more_code:
            is_waiting = True
        elif is_waiting and not _is_option(word):
            # A word after an option may be its value, as in `node -r setup.js -p CODE`.
            is_unsure = _is_option(before) and before != "-u" and not before.endswith(("c", "m", "--"))
            if not _is_option(before) or _PROGRAM_FOLLOWS.fullmatch(before) or _SCRIPT.fullmatch(word):
                is_waiting, has_program = False, True
    return is_waiting


def _may_be_code(before: Sequence[str], argument: str) -> bool:
    if _awaits_program(before):
        return True
    flags = [argument.partition("=")[0]] if argument.startswith("--") else []
    if not _is_option(argument):
        for word in reversed(before):
            if not _is_option(word):
                break
            flags.append(word)
    has_code_flag = any(map(_CODE_FLAG.fullmatch, flags))
    if _PLACEHOLDER.fullmatch(argument):  # an agent may have a -c of its own
        return has_code_flag and (before[0].endswith("sh") or os.path.basename(before[-2]) == "env")
    return has_code_flag or argument.startswith("-S") or bool(_PUNCTUATION.search(argument))


def with_labels(command: Sequence[str], labels: Mapping[str, str]) -> list[str]:
    def fill(index: int) -> str:
        argument = command[index]

        def value(found: re.Match[str]) -> str:
            name = found[1]
            if name not in labels:
                if found[0] == argument:
                    raise CassetteError(f"the command has {argument}, but the run has no label {name!r}")
                return found[0]
            label = labels[name]
            if "\0" in label or (not _INERT.fullmatch(label) and _may_be_code(command[:index], argument)):
                raise CassetteError(
                    f"the label {name!r} cannot go where it may be run as code; pass it as an argument of its own, "
                    f"""as in sh -c 'agent "$1"' sh {found[0]}"""
                )
            return label

        return _PLACEHOLDER.sub(value, argument)

    return [command[0], *map(fill, range(1, len(command)))]
