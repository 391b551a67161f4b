"""`pytest --samerun-update`. One suite holds every case, and is updated twice."""

import re
from collections import namedtuple

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from tests.harness.commands import Commands
from tests.harness.services import Services
from tests.harness.suites import pytest_process, run_pytest, write

SUITE = """
    import urllib.error, urllib.request, pytest

    pytestmark = pytest.mark.samerun

    def ask(url, body=None):
        try:
            return urllib.request.urlopen(f"https://{url}", body and body.encode()).read().decode()
        except urllib.error.HTTPError as error:
            return error.status

    def run(name, tool="tool.test/a"):
        answer = ask(f"model.test/{name}", "new")
        assert ask(tool) == "ok"
        return answer

    def test_same():
        assert ask("model.test/same", "old") == ask("tool.test/a") == "ok"

    def test_changed(): assert "new" in run("changed")

    def test_native(): run("native")

    def test_stubbed():
        ask("model.test/stubbed", "old")
        assert ask("tool.test/a?amount=2") == "ok"

    def test_shorter(): ask("model.test/shorter", "old")

    @pytest.mark.samerun(allow_unused=True)
    def test_allowed(): ask("model.test/allowed", "old")

    def test_failing(): assert run("failing") == "ok"

    @pytest.fixture
    def broken():
        yield
        raise RuntimeError

    def test_teardown(broken): run("teardown")

    def test_other_host():
        ask("model.test/other_host", "old")
        ask("tool.test/b")

    def test_down(): run("down")

    def test_silent(): pass

    def test_vcr(): ask("model.test/vcr", "new")

    def test_missing(): ask("model.test/missing", "new")

    @pytest.mark.samerun("shared.yaml")
    @pytest.mark.parametrize("prompt", ["first", "second"])
    def test_shared(prompt): ask("model.test/shared", prompt)
"""

CASSETTE = """\
    samerun: 1
    labels: {{claim: "7"}}
    calls:
    - request: {{method: POST, url: "https://model.test/{name}", body: old}}
      response: {{body: ok}}
    # the tool's answer was chosen with care
    - request: {{url: "https://tool.test/a"}}
      response: {{body: ok}}
"""

VCR = """\
    version: 1
    interactions:
    - request: {method: POST, uri: "https://model.test/vcr", body: old, headers: {}}
      response: {status: {code: 200, message: OK}, headers: {}, body: {string: ok}}
"""

FLAGS = ("--samerun-update", "--samerun-live", "model.test", "--samerun-stub=get tool.test/a")
Update = namedtuple("Update", "ran sent written")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    write(folder, "test_it.py", SUITE)
    for name in set(re.findall(r"def test_(\w+)", SUITE)) - {"vcr", "missing", "shared"}:
        write(folder, f"cassettes/test_it/test_{name}.yaml", CASSETTE.format(name=name))
    write(folder, "cassettes/test_it/test_vcr.yaml", VCR)
    shared = {"request": {"method": "POST", "url": "https://model.test/shared", "body": "old"}, "response": {}}
    Commands(folder, {}).cassette(shared, name="shared.yaml")
    text = folder / "cassettes/test_it/test_native.yaml"
    files.write(text.with_suffix(".cassette"), files.read(text, None), Config())
    text.unlink()
    return folder


@pytest.fixture(scope="module")
def updates(folder, trust):
    def states():
        paths = [folder / "shared.yaml", *(folder / "cassettes/test_it").iterdir()]
        return {path.stem: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}

    def update(*arguments):
        before, _ = states(), services.seen.clear()
        ran = run_pytest(folder, services, *FLAGS, *arguments)
        written = {name for name, state in states().items() if before.get(name) != state}
        return Update(ran, sorted(seen.host + seen.path for seen in services.seen), written)

    services = Services(trust)
    services.routes["/down"] = lambda handler: handler.reply(status=503)
    yield update("-n2"), update()
    services.stop()


def test_only_the_cassettes_that_differ_and_whose_tests_pass_are_written(updates):
    first = updates[0]
    assert first.written == {"test_changed", "test_native", "test_stubbed", "test_shorter", "shared"}, first.ran.output
    assert "samerun: updated 5 cassettes" in first.ran.output


def test_only_misses_on_the_named_host_go_live(updates):
    missed = ("changed", "down", "failing", "native", "shared", "teardown")
    assert updates[0].sent == [f"model.test/{name}" for name in missed]


def test_a_second_update_writes_nothing_and_sends_only_for_what_still_fails(updates):
    second = updates[1]
    assert (second.written, second.sent) == (set(), ["model.test/down", "model.test/failing", "model.test/teardown"])
    passed = {name for name, failures in second.ran.failures.items() if not failures}
    renewed = ("same", "changed", "native", "stubbed", "shorter", "allowed", "shared[first]")
    assert passed == {f"test_{name}" for name in renewed}


def test_an_updated_cassette_keeps_its_text_and_the_summary_shows_the_change(folder, updates):
    path = folder / "cassettes/test_it/test_changed.yaml"
    cassette = files.read(path, None)
    assert ([call.request.body for call in cassette.calls], cassette.run.labels) == ([b"new", b""], {"claim": "7"})
    assert "# the tool's answer was chosen with care" in path.read_text()
    review = updates[0].ran.output.partition("samerun: updated cassettes/test_it/test_changed.yaml: ")[2]
    assert "old" in review.splitlines()[1] and "new" in review.splitlines()[1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("other_host", "Replay diverged at step 2"),
        ("down", "is not updated: the live host model.test answered 503"),
        ("silent", "is not updated: its test made no calls"),
        ("vcr", "is not updated: samerun does not write its format"),
        ("missing", "no cassette at"),
        ("shared[second]", "only test_it.py::test_shared[first] updates it"),
    ],
)
def test_a_test_whose_cassette_cannot_be_updated_fails_and_says_why(updates, name, words):
    ((_, text),) = updates[0].ran.failures[f"test_{name}"]
    assert words in text


@pytest.mark.parametrize("name", ["failing", "teardown"])
def test_the_summary_names_a_cassette_that_was_kept_from_a_failing_run(updates, name):
    assert f"samerun: cassettes/test_it/test_{name}.yaml is not updated: its test did not pass" in updates[0].ran.output


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--samerun-live=model.test"], "need --samerun-update"),
        (["--samerun-update", "--samerun-record"], "cannot go with --samerun-update"),
        (["--samerun-update", "--samerun-stub=https://tool.test/a"], "like 'POST ocr.test/read'"),
    ],
)
def test_flags_that_make_no_sense_are_a_usage_error(tmp_path, flags, words):
    done = pytest_process(tmp_path, *flags)
    assert (done.returncode, words in done.stdout) == (pytest.ExitCode.USAGE_ERROR, True), done.stdout
