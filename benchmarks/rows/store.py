"""Adding, finding and listing recent runs in a store of 100,000 files, beside one of 10,000."""

import io
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from benchmarks import bucket
from benchmarks.bench import BIN, WrongAnswer
from benchmarks.figures import Row
from samerun_cassettes.formats import lines
from samerun_cassettes.model import Call, Cassette, Outcome, Request, Response, Run
from samerun_cassettes.store import names

_URL = "http://tool.test/claim"
_RUN_EVERY = 5  # seconds, so that the oldest of 50,000 has yet to expire
_MOST_LINKS = 10_000  # to one file
_FEW = "10,000 files"


class _Store(NamedTuple):
    name: str
    location: str
    variables: dict[str, str]


def _objects(count):
    """A full cassette and its twin for each run. `run-0` is the newest."""
    file, now = io.BytesIO(), int(time.time())
    lines.write(file, Cassette(Run("run"), [Call(Request("GET", _URL), Response(200, body=b"open"))], Outcome()))
    entries = (
        names.StoredFile(now - _RUN_EVERY * age, names.digest(f"run-{age}"), f"{age:010x}00", tier, "failed", 259200)
        for age in range(count // 2)
        for tier in names.TIERS
    )
    return dict.fromkeys((entry.key for entry in entries), file.getvalue())


@contextmanager
def _folder(bench, name, objects):
    with tempfile.TemporaryDirectory(dir=bench.folder) as top:
        for tier in names.TIERS:
            Path(top, tier).mkdir()
        keys = list(objects)
        for start in range(0, len(keys), _MOST_LINKS):
            first, *rest = keys[start : start + _MOST_LINKS]
            Path(top, first).write_bytes(objects[first])
            for key in rest:
                os.link(f"{top}/{first}", f"{top}/{key}")
        yield _Store(name, top, {})


@contextmanager
def _bucket(bench, name, objects):
    with bucket.serving(objects) as variables:
        yield _Store(name, bucket.URL, variables)


def _record(bench, store):
    ran = bench.run([BIN / "samerun", "record", f"--store={store.location}", "--", "false"], store.variables, exits=1)
    if f"to {store.location};" not in ran.output:
        raise WrongAnswer(f"the run was not stored:\n{ran.output}")
    return ran.seconds


def _first_call(bench, store):
    command = [BIN / "samerun", "serve", "replay", store.location, "--listen=127.0.0.1:0"]
    began, environment = time.perf_counter(), bench.environment(store.variables)
    with subprocess.Popen(command, env=environment, cwd=bench.folder, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            if not (address := re.search(r"http://([\d.]+:\d+)", said := proxy.stderr.readline())):
                raise WrongAnswer(f"serve replay did not start: {said}")
            with closing(HTTPConnection(address[1])) as link:
                link.request("GET", _URL, headers={"x-samerun-run": "run-0"})
                if (answer := link.getresponse().read()) != b"open":
                    raise WrongAnswer(f"serve replay answered {answer}")
            return time.perf_counter() - began
        finally:
            proxy.terminate()
            proxy.communicate()


def _list(bench, store):
    ran = bench.run([BIN / "samerun", "ls", store.location, "--since=15m", "--json"], store.variables)
    if not 0 < len(json.loads(ran.output)) < 200:
        raise WrongAnswer("ls did not list the runs of that time")
    return ran.seconds


def measure(bench):
    for kind, filled in (("folder", _folder), ("bucket", _bucket)):
        with filled(bench, "samerun", _objects(100_000)) as large, filled(bench, _FEW, _objects(10_000)) as small:
            for work, timed in (
                ("`ls --since 15m`", _list),
                ("`serve replay`, from its start to its first answer", _first_call),
                ("`record --store`", _record),
            ):
                results = bench.rounds([large, small], 7, lambda store, timed=timed: timed(bench, store))
                yield Row(f"{work}, in a {kind} of 100,000 files", "ms", results).within(1.5, _FEW)
