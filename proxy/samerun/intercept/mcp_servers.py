"""Notices a subprocess that speaks MCP, and finds the word of its command line by which a rule can name it.

That word goes into the cassette, so it is the name of a program, a script, a module or a package, and never an
argument of the server's or the value of an option: either may be a secret.
"""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from samerun.intercept import proc

_FIRST_MESSAGE = re.compile(rb'"(?:protocolVersion|supportedVersions|serverInfo)"\s*:|"method"\s*:\s*"notifications/')
_RUNS_ANOTHER = re.compile(
    r"(?:python|pypy|ruby|php|perl)[\d.]*|node(?:js)?|bunx?|deno|tsx|java|dotnet|(?:ba|da|z)?sh"
    r"|np[mx]|pnp[mx]|yarn|uvx?|pipx|poetry|docker|podman"
)
_SUBCOMMANDS = ("run", "exec", "dlx", "tool", "x")
_TAKES_NO_VALUE = ("-m", "-jar", "-y", "--yes", "-u", "-q", "-i", "--rm", "--")
_SCRIPT = re.compile(r".*\.(?:py|[cm]?[jt]s|jar|rb|php|sh|dll)")
_NAME = re.compile(r"[\w@.+:-]{1,80}")


def is_first_message(output: bytes) -> bool:
    return bool(_FIRST_MESSAGE.search(output))


def naming_word(words: Sequence[str]) -> str:
    if len(words) == 1 and not os.path.exists(words[0]):  # a process that has set its title, as npm does
        words = words[0].split()
    program = os.path.basename(words[0]) if words else ""
    if not _RUNS_ANOTHER.fullmatch(program):
        return program
    for before, word in pairwise(words):
        if word in ("-c", "-e") and program not in ("docker", "podman"):  # the code itself comes next
            return f"{program} {word}"
        is_value = before.startswith("-") and "=" not in before and before not in _TAKES_NO_VALUE
        if word.startswith("-") or word in _SUBCOMMANDS or (is_value and not _SCRIPT.fullmatch(word)):
            continue
        name = os.path.basename(word)
        if not _RUNS_ANOTHER.fullmatch(name):
            return name if _NAME.fullmatch(name) else program
    return program


def server_named(pid: int, descriptor: int, agent: int) -> str | None:
    """None if the output is the agent's own, and empty if the process has ended.

    A launcher such as npx shares its output with the server. It is the launcher that a replay must not run.
    """
    output = proc.link(pid, f"fd/{descriptor}")
    while pid != agent and output and proc.link(above := proc.parent(pid), "fd/1") == output:
        pid = above
    return None if pid == agent else naming_word(proc.command_line(pid))
