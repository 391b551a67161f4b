"""`samerun test`."""

import os
import signal
import sys
from xml.etree import ElementTree

import pytest

from samerun.commands.test import shard_of
from tests.harness.commands import python, until

AGENT = """
import os, sys, time, urllib.request
claim = sys.argv[1]
open(f"pid-{claim}", "w").write(str(os.getpid()))
urllib.request.urlopen("http://model.test/", ('{"system": "%s", "claim": "%s"}' % (sys.argv[2], claim)).encode())
print("private output")
time.sleep(600 * claim.startswith("hang"))
sys.exit(claim == "fail")
"""


def write(samerun, *claims, **fields):
    for claim in claims:
        asked = {"method": "POST", "url": "http://model.test/", "json": {"system": "private prompt", "claim": claim}}
        samerun.cassette(
            {"request": asked, "response": {}}, name=f"suite/{claim}.yaml", labels={"claim": claim}, **fields
        )


def run(samerun, *flags, prompt="private prompt"):
    done = samerun("test", "suite", "--report=report.json", *flags, "--", *python(AGENT, "{claim}", prompt))
    return done, verdicts(samerun)


def verdicts(samerun):
    return {entry["path"][6:].partition(".")[0]: entry["verdict"] for entry in samerun.json("report.json")["cassettes"]}


def is_running(samerun, claim):
    try:
        os.kill(int((samerun.folder / f"pid-{claim}").read_text()), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize("preload", [[], ["--preload", "json"]])
def test_each_cassette_is_judged_alone(samerun, preload):
    write(samerun, "good", "fail", "hang", outcome={"exit_code": 0})
    write(samerun, "unknown")
    samerun.cassette(name="suite/unlabelled.yaml")
    (samerun.folder / "suite/broken.cassette").write_bytes(b"\x28\xb5\x2f\xfd junk")
    done, found = run(samerun, "--timeout=5", "--jobs=3", "--junit=junit.xml", *preload)
    expected = {"good": "passed", "unknown": "passed", "fail": "wrong-outcome", "hang": "timed-out"}
    assert (done.returncode, found) == (99, expected | {"broken": "error", "unlabelled": "error"})
    assert not is_running(samerun, "hang")
    suite = ElementTree.parse(samerun.folder / "junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["6", "2", "2"]


def test_a_run_that_failed_passes_by_failing_again(samerun):
    write(samerun, "fail", outcome={"exit_code": 1})
    done, _ = run(samerun, "--report=report.json")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "samerun: 1 cassette: 1 passed")


@pytest.mark.parametrize("flags", [[], ["--show-values"]])
def test_one_edit_is_one_finding_and_logs_hold_values_only_if_asked(samerun, flags):
    write(samerun, *"abcde")
    done, _ = run(samerun, "--junit=junit.xml", *flags, prompt="private edit")
    (finding,) = samerun.json("report.json")["findings"]
    assert [finding[key] for key in ("count", "host", "cause", "path")] == [5, "model.test", "prompt", "$.system"]
    for log in (done.stdout + done.stderr, (samerun.folder / "junit.xml").read_text()):
        assert ("$.system" in log, "private" in log) == (True, bool(flags))


def test_shards_together_hold_each_cassette_once(samerun):
    write(samerun, *"abcde")
    assert [list(run(samerun, f"--shard={index}/2")[1]) for index in (1, 2)] == [list("ace"), list("bd")]
    names = [f"{number}.yaml" for number in range(40)]
    assert sorted(name for index in range(1, 8) for name in shard_of(names, index, 7)) == sorted(names)


@pytest.mark.parametrize("preload", [[], ["--preload", "json"]])
def test_ctrl_c_leaves_no_process_and_still_writes_the_report(samerun, preload):
    write(samerun, "a", "hang1", "hang2", "z")
    command = python(AGENT, "{claim}", "private prompt")
    process = samerun.start("test", "suite", "--jobs=2", "--report=report.json", *preload, "--", *command)
    until(lambda: sum(bool(path.read_text()) for path in samerun.folder.glob("pid-hang*")) == 2)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.wait(), is_running(samerun, "hang1"), is_running(samerun, "hang2")) == (130, False, False)
    assert verdicts(samerun) == {"a": "passed", "hang1": "not-run", "hang2": "not-run", "z": "not-run"}


@pytest.mark.parametrize("start", [["app/agent.py"], ["-u", "-m", "app.agent"]])
def test_preloaded_replays_share_an_import_and_nothing_else(samerun, services, start):
    (samerun.folder / "app").mkdir()
    for folder in (".", "app"):
        (samerun.folder / folder / "sdk.py").write_text("open('imports', 'a').write('x'); seen = []")
    (samerun.folder / "app/agent.py").write_text(
        "import atexit, os, random, socket, sdk, sys\n"
        "assert __name__ == '__main__' and not sdk.seen and 'MARK' not in os.environ\n"
        "sdk.seen.append(1); os.environ['MARK'] = '1'\n"
        f"socket.socket().connect_ex(('127.0.0.1', {services.port}))\n"
        "atexit.register(lambda: print(sys.argv[1], random.random(), file=open('runs', 'a')))\n"
    )
    for claim in "abc":
        samerun.cassette(name=f"suite/{claim}.yaml", labels={"claim": claim}, outcome={"exit_code": 0})
    flags = ["--preload=sdk", "--preload=random", "--report=report.json"]
    done = samerun("test", "suite", *flags, "--", sys.executable, *start, "{claim}")
    claims, numbers = zip(*map(str.split, (samerun.folder / "runs").read_text().splitlines()), strict=True)
    assert (done.returncode, (samerun.folder / "imports").read_text(), sorted(claims), len(set(numbers))) == (
        0,
        "x",
        list("abc"),
        3,
    )
    assert services.connections == 0 or not samerun.json("report.json")["cassettes"][0]["sealed"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["empty", "--", "true"], 125, "found no cassettes in empty"),
        (["suite", "--", "no-such-program"], 127, "command not found"),
        (["suite", "--preload=json", "--", "true"], 125, "--preload needs a command like"),
        (["suite", "--preload=no_such_module", "--", *python("")], 125, "No module named 'no_such_module'"),
        (["suite", "--shard=0/2", "--", "true"], 2, "from 1 to N"),
        (["suite", "true"], 2, "follows --"),
    ],
)
def test_what_would_fail_every_cassette_is_one_error(samerun, arguments, code, message):
    write(samerun, "a", "b")
    (samerun.folder / "empty").mkdir()
    done = samerun("test", *arguments)
    assert (done.returncode, done.stderr.count(message)) == (code, 1)


def test_many_preloaded_agents_may_end_together(samerun):
    for number in range(64):
        samerun.cassette(name=f"suite/{number}.yaml")
    at_the_next_tick = python("import os, time; time.sleep(0.5 - time.time() % 0.5); os._exit(0)")
    done = samerun("test", "suite", "--jobs=32", "--preload=json", "--", *at_the_next_tick)
    assert done.stderr.splitlines()[-1] == "samerun: 64 cassettes: 64 passed"
