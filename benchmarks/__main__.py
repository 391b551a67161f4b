"""Measure samerun beside its peers, on loopback, and print a Markdown table. Linux only."""

import argparse
import compileall
import importlib.metadata
import os
import platform
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from benchmarks import chart, figures, peers
from benchmarks.bench import ROOT, Bench, WrongAnswer

ROWS = ("replay", "calls", "stream", "suite", "conversation", "scale", "startup", "library")
# What live traffic notices. Each is a module in `rows`, like those above.
TRAFFIC = (
    "posts",
    "open_streams",
    "bounds",
    "replay",
    "large_calls",
    "load",
    "crowd",
    "store",
)  # fmt: skip
CHART = ROOT / "docs" / "images" / "performance.svg"


def _machine():
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = models[0].partition(": ")[2] if models else platform.machine()
    parts = [f"{len(os.sched_getaffinity(0))} cores of {processor}", f"Python {platform.python_version()}"]
    for package in ("mitmproxy", "anthropic", "vcrpy", *peers.OPTIONAL):
        version = "is not installed"
        with suppress(importlib.metadata.PackageNotFoundError):
            version = importlib.metadata.version(package)
        parts.append(f"{package} {version}")
    return ", ".join(parts)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    rows_help = f"any of {', '.join(ROWS)}, which are the default; or `traffic`, for all of {', '.join(TRAFFIC)}"
    parser.add_argument("rows", nargs="*", metavar="ROW", help=rows_help)
    parser.add_argument("--quick", action="store_true", help="two rounds and smaller workloads: a rough answer")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="write the SVG here; a full run writes the docs' own"
    )
    options = parser.parse_args()
    names = [name for word in options.rows or ROWS for name in (TRAFFIC if word == "traffic" else [word])]
    if unknown := set(names) - {*ROWS, *TRAFFIC}:
        parser.error(f"there is no row {min(unknown)!r}; choose {rows_help}")
    for source in ("proxy", "addons", "cassettes", "examples", "benchmarks"):
        compileall.compile_dir(ROOT / source, quiet=1)  # as an installer does, and did for the peers

    print(f"{_machine()}\n\n{figures.HEADING}", flush=True)
    rows, started = [], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="samerun-benchmarks-") as folder:
        for name in dict.fromkeys(names):
            try:
                for row in import_module(f"benchmarks.rows.{name}").measure(Bench(Path(folder), options.quick)):
                    rows.append(row)
                    print(row.markdown(), flush=True)
            except WrongAnswer as error:
                sys.exit(f"The row {name!r} cannot be measured: {error}")
    holding = [target.holds for row in rows for target in row.targets]
    print(f"\n{sum(holding)} of {len(holding)} targets hold. Measured in {time.monotonic() - started:.0f} s.")
    if target := options.chart or (None if options.quick or options.rows else CHART):
        target.write_text(chart.svg(rows))


if __name__ == "__main__":
    main()
