"""`samerun test` on a hundred cassettes of the example, with and without `--preload`."""

import os
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from xml.etree import ElementTree

from benchmarks.bench import BIN, ROOT, WrongAnswer, program
from benchmarks.figures import Row
from benchmarks.rows.replay import CALLS, CLAIM
from examples.claims.standins.claims import GENERATED
from examples.claims.standins.gateway import Gateway
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files

_EXAMPLE = ROOT / "examples" / "claims"
_AGENT = [sys.executable, _EXAMPLE / "agent.py"]
_PRELOAD = ("--preload", "anthropic")
_SERVICES_TAKE = 6.8
_JOBS = len(os.sched_getaffinity(0))


class _Suite:
    """The example's cassettes for these claims, in the format that a recording has."""

    def __init__(self, bench, name, claims, environment):
        self._bench, self._folder, self._claims = bench, bench.folder / name, claims
        self._environment = environment | {"HTTPS_PROXY": "", "https_proxy": ""}
        cassettes = {claim: files.read(_EXAMPLE / "cassettes" / f"{claim}.yaml", None) for claim in set(claims)}
        self._exit_codes = {claim: cassette.exit_code for claim, cassette in cassettes.items()}
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        for number, claim in enumerate(claims):
            files.write(self._folder / f"{number:03}.cassette", cassettes[claim], Config())

    def test(self, *options, jobs=_JOBS):
        """The time of the whole command, and of each replay. The command fails unless every replay matches."""
        junit = self._bench.folder / "junit.xml"
        command = [BIN / "samerun", "test", self._folder, f"--jobs={jobs}", "--junit", junit, *options]
        ran = self._bench.run([*command, "--", *_AGENT, "{claim}"], self._environment)
        replays = [float(case.get("time")) for case in ElementTree.parse(junit).iter("testcase")]
        if len(replays) != len(self._claims):
            raise WrongAnswer(f"samerun test replayed {len(replays)} of {len(self._claims)} cassettes")
        return ran.seconds, replays

    def at_the_floor(self, claims):
        def run(claim):
            variables = self._environment | {"BENCHMARK_INSIDE": "floor replay -"}
            self._bench.run(program("claims", claim), variables, exits=self._exit_codes[claim])

        started = time.perf_counter()
        with ThreadPoolExecutor(_JOBS) as pool:
            list(pool.map(run, claims))
        return time.perf_counter() - started


def _whole(bench, environment):
    claims = list(islice(cycle(GENERATED), 8 if bench.quick else 100))
    suite, half = _Suite(bench, "suite", claims, environment), len(claims) // 2
    # Each is measured on both sides of the long run, so that a machine that slows down favours none.
    preloaded = [suite.test(*_PRELOAD)[0]]
    floor = suite.at_the_floor(claims[:half])
    plain = [suite.test()[0]]
    floor += suite.at_the_floor(claims[half:])
    preloaded.append(suite.test(*_PRELOAD)[0])
    work = f"`samerun test`, {len(claims)} cassettes, {_JOBS} jobs"
    yield Row(work, "s", {"samerun": plain, "floor": [floor]}).within(1.15, "floor")
    row = Row(f"{work}, `--preload anthropic`", "s", {"samerun": preloaded, "floor": [floor]}, charted=True)
    yield row.within(1 / 4, "floor")


def _each(bench, environment):
    live = bench.run([*_AGENT, CLAIM], environment).seconds
    suite = _Suite(bench, "one-claim", [CLAIM] * (4 if bench.quick else 16), environment)
    replays = suite.test(*_PRELOAD, jobs=1)[1][1:]  # the first waits for the import
    row, took = (
        Row(f"One preloaded {CALLS}-call replay", "ms", {"samerun": replays, "live": [live]}),
        statistics.median(replays),
    )
    for what, seconds in (("the live run", live), (f"its services' {_SERVICES_TAKE} s alone", _SERVICES_TAKE)):
        row = row.wanting(f"≥ 20 x faster than {what}", f"{seconds / took:.1f} x", seconds >= 20 * took)
    yield row


def measure(bench):
    with Gateway(bench.folder / "standins", latency=_SERVICES_TAKE / CALLS) as gateway:
        yield from _whole(bench, gateway.environment)
        yield from _each(bench, gateway.environment)
