"""The commands that need no proxy: how long they take, and whether they import mitmproxy."""

import re
import sys

from benchmarks.bench import BIN, ROOT, WrongAnswer
from benchmarks.figures import Row


def measure(bench):
    store = bench.folder / "empty-store"
    store.mkdir(exist_ok=True)
    commands = {"--help": [], "show": [ROOT / "examples" / "claims" / "incident.cassette"], "ls": [store]}
    for name, arguments in commands.items():
        command = [BIN / "samerun", name, *arguments]
        log = bench.run(command, {"PYTHONPROFILEIMPORTTIME": "1"}).output
        imported = set(re.findall(r"(?m)^import time:.*\| +(\w+)", log))
        if "samerun" not in imported:
            raise WrongAnswer("Python did not list its imports")
        samples = {"samerun": [], "bare Python": []}
        for _ in range(2 if bench.quick else 9):
            samples["samerun"].append(bench.run(command, {}).seconds)
            samples["bare Python"].append(bench.run([sys.executable, "-c", ""], {}).seconds)
        is_lean = "mitmproxy" not in imported
        yield Row(f"`samerun {name}`", "ms", samples).wanting("no mitmproxy", "not " * is_lean + "imported", is_lean)
