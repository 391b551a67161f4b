"""What a command is written in, as far as its name and its file tell."""

import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_NAMES = {
    "python": r"python[\d.]*|pytest|uvx?|poetry",
    "node": r"node(js)?|np[mx]|pnpm|yarn|tsx",
    "java": r"java|mvnw?|gradlew?",
    "go": r"go",
    "curl": r"curl",
}
_GO_MARK = b"\xff Go buildinf:"


class Runtime(NamedTuple):
    name: str = ""
    version: tuple[int, ...] = ()  # Node's only


def _node_version(program: str) -> tuple[int, ...]:
    node = program if os.path.basename(program) in ("node", "nodejs") else "node"
    with suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.run([node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        return tuple(map(int, re.findall(rb"\d+", answer.stdout)[:3]))
    return ()


def runtime_of(command: Sequence[str]) -> Runtime:
    words, is_go = list(command), False
    with (
        suppress(OSError, ValueError),
        open(shutil.which(command[0]) or command[0], "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if content[:2] == b"#!":
            words += os.fsdecode(content[2:256].partition(b"\n")[0]).split()
        is_go = content.find(_GO_MARK) >= 0
    for word in (word for argument in words for word in (argument, *argument.split())):
        for name, pattern in _NAMES.items():
            if re.fullmatch(pattern, os.path.basename(word)):
                return Runtime(name, _node_version(word) if name == "node" else ())
    return Runtime("go" if is_go else "")
