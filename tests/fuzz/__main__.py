"""Runs one target. A finding does not end the run: the first input for each place that fails is saved."""

import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["samerun_cassettes"]):
    from tests.fuzz import mutations, targets


def main():
    name, seconds = [*sys.argv[1:], "120", "120"][:2]
    if name not in targets.TARGETS or not seconds.isdecimal():
        sys.exit(f"usage: python -m tests.fuzz {'|'.join(targets.TARGETS)} [SECONDS]")
    check, seeds = targets.TARGETS[name]
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    (folder / "inputs").mkdir()
    for number, seed in enumerate(seeds()):
        (folder / "inputs" / str(number)).write_bytes(seed)
    places, runs, end = set(), 0, time.monotonic() + int(seconds)

    def one(data):
        nonlocal runs
        runs += 1
        try:
            check(data)
        except Exception as error:
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if "-packages" not in frame.filename]
            if (place := (type(error), own[-1].filename, own[-1].lineno)) not in places:
                places.add(place)
                (path := folder / f"finding-{len(places)}").write_bytes(data)
                print(f"{path}\n{''.join(traceback.format_list(own[-3:]))}{error!r:.400}\n", flush=True)
        if time.monotonic() > end:
            print(f"{name}: {runs} executions in {seconds} s, {len(places)} findings", flush=True)
            os._exit(bool(places))  # libFuzzer never returns

    def mutate(data, size, seed):
        return mutations.mutated(data, seed, lambda part: atheris.Mutate(part, len(part) + 32))[:size]

    flags = ["-verbosity=0", "-max_len=16384", "-timeout=30", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder / "inputs"), *flags], one, custom_mutator=mutate)
    atheris.Fuzz()


main()
