"""Where the benchmark runs its programs: one scratch folder, one clean environment, one clock."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent


class WrongAnswer(Exception):
    """A peer did not do the work, so its time means nothing."""


class Service(NamedTuple):
    environment: dict[str, str]  # points a client at it
    requests: Callable[[], int]  # how many have reached it


class Ran(NamedTuple):
    started: float  # by `time.perf_counter`, which all processes share
    seconds: float
    output: str

    @property
    def measured(self):
        """The JSON that the program printed."""
        return json.loads(next(line for line in self.output.splitlines() if line.startswith("{")))


def program(name, *arguments):
    return [sys.executable, "-m", f"benchmarks.programs.{name}", *map(str, arguments)]


@dataclass(frozen=True)
class Bench:
    folder: Path
    quick: bool

    def environment(self, variables):
        """Nothing of the user's is passed on: no key, no proxy, no configuration."""
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder), "PYTHONPATH": str(ROOT), **variables}

    def run(self, command, variables, *, exits=0):
        started = time.perf_counter()
        ended = subprocess.run(
            command,
            env=self.environment(variables),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        seconds = time.perf_counter() - started
        if ended.returncode != exits:
            raise WrongAnswer(f"{' '.join(map(str, command))} exited {ended.returncode}:\n{ended.stdout[-2000:]}")
        return Ran(started, seconds, ended.stdout)

    def rounds(self, peers, count, work):
        """What `work` gave for each peer, by name. Every round has every peer, and starts with another."""
        results = {peer.name: [] for peer in peers}
        for number in range(min(count, 2) if self.quick else count):
            first = number % len(peers)
            for peer in (*peers[first:], *peers[:first]):
                results[peer.name].append(work(peer))
        return results
