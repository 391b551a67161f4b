"""`samerun compare`: each verdict."""

import shlex

import pytest

from tests.harness.commands import python
from tests.harness.pages import Page

# Each word is a path to fetch, an exit code, a crash such as `1e`, or `coin`, which exits 0 and 1 in turn.
AGENT = """
import os, sys, urllib.request
for word in sys.argv[1:]:
    if word == "coin":
        with open("tosses", "ab", buffering=0) as file:
            sys.exit(file.write(b"x") and file.tell() % 2)
    if word.isdecimal():
        sys.exit(int(word))
    if word[0].isdecimal():
        raise ValueError(word)
    print(urllib.request.urlopen("http://tool.test/" + word).status, "did", word)
"""


def compare(samerun, recorded, baseline, candidate, *flags):
    cassette = samerun.cassette("http://tool.test/a", "http://tool.test/b", outcome={"exit_code": recorded})
    baseline, candidate = (shlex.join(python(AGENT, *words.split())) for words in (baseline, candidate))
    return samerun("compare", cassette, "--baseline", baseline, "--candidate", candidate, "--repeat=2", *flags)


@pytest.mark.parametrize(
    ("recorded", "baseline", "candidate", "expect", "verdict", "note"),
    [
        (1, "a b 1", "a b 0", None, "fixed", "baseline failed 2 of 2; the candidate passed 2 of 2"),
        (1, "a b 1", "a 0", "did a", "fixed", ""),
        (1, "a b 1", "a b 1", None, "still-failing", ""),
        (1, "a b 1", "0", "did a", "still-failing", ""),
        (1, "a b 1", "0", None, "stopped-early", "after 0 of 2 calls; give --expect"),
        (1, "a b 1", "a b coin", None, "flaky", "passed 1 of 2"),
        (1, "a b coin", "a b 0", None, "flaky", "not-reproduced 1 of 2"),
        (1, "a b 1", "a c 0", None, "diverged", "--live tool.test"),
        (1, "a b 0", "a b 0", None, "not-reproduced", "exited 0 (recorded: 1)"),
        (1, "1", "a b 0", None, "not-reproduced", "step 1 (tool.test #1): unused"),
        (0, "a b 0", "a b 0", None, "unchanged", ""),
        (0, "a b 0", "a 1", None, "broke", ""),
    ],
)
def test_the_verdict_tells_a_fix_from_a_failure_that_did_not_come_back(
    samerun, recorded, baseline, candidate, expect, verdict, note
):
    done = compare(samerun, recorded, baseline, candidate, "--report=report.json", *["--expect", expect] * bool(expect))
    (entry,) = samerun.json("report.json")["cassettes"]
    assert (entry["path"], entry["verdict"], done.returncode) == (
        "run.yaml",
        verdict,
        0 if verdict in ("fixed", "unchanged") else 99,
    )
    assert note in done.stderr
    assert "not an evaluation of the agent" in done.stderr


def test_an_expectation_that_anything_meets_is_refused(samerun):
    done = compare(samerun, 1, "a b 1", "0", "--expect", ".*")
    assert (done.returncode, "confirm nothing" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("candidate", "reason", "code", "output"),
    [("a 0", "its output does not match --expect", 0, "200 did a"), ("a 1e", "it exited 1", 1, "ValueError: 1e")],
)
def test_the_page_gives_the_reason_for_a_typo_in_the_pattern_or_a_crash(samerun, candidate, reason, code, output):
    compare(samerun, 1, "a b 1", candidate, "--repeat=1", "--expect=ddi a", "--report=report.html")
    page = Page(samerun.folder / "report.html")
    note, pattern = page.texts("note")
    assert (note.endswith(reason), pattern) == (True, "--expect 'ddi a'")
    assert page.texts("command") == [shlex.join(python(AGENT, *words.split())) for words in ("a b 1", candidate)]
    assert f"the agent exited {code}" in page.texts("agent")[1]
    assert page.texts("output")[1].endswith(output)


def test_the_page_shows_where_the_candidate_left_the_run(samerun):
    compare(samerun, 1, "a b 1", "a c 0", "--report=report.html")
    assert "diverged at step 2" in (samerun.folder / "report.html").read_text()
