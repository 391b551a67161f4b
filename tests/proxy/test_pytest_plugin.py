"""Users' suites, each in a pytest process of its own. One suite holds many cases, since a process is dear."""

import re
from pathlib import Path

import pytest

from samerun_cassettes.formats import files
from tests.clients import provider
from tests.harness.commands import Commands
from tests.harness.services import Services
from tests.harness.suites import all_passed, run_pytest, write

DOCS = Path(__file__).parents[2] / "docs"

REPLAYED = """
    import asyncio, http.client, os, socket, ssl, subprocess, sys, time, unittest, urllib.request
    import freezegun, httpx, pytest, requests, urllib3

    PORT = int(os.environ["PORT"])
    A, B = "https://tool.test/a", "https://tool.test/b"
    EARLY, EARLY_ASYNC, SESSION = httpx.Client(), httpx.AsyncClient(), requests.Session()
    KEPT, BEFORE = {}, dict(os.environ)
    one, two = pytest.mark.samerun("one.yaml"), pytest.mark.samerun("two.yaml")

    @pytest.fixture(scope="module")
    def kept_alive():
        connection = http.client.HTTPConnection("127.0.0.1", PORT)
        connection.request("GET", "/wider")
        connection.getresponse().read()
        yield connection
        connection.close()

    @pytest.fixture
    def around():
        assert requests.get(A).text == "ok"
        yield
        requests.get(B).raise_for_status()

    def test_unmarked_first():
        assert "/before" in urllib.request.urlopen("https://tool.test/before").read().decode()
        assert "/before" in EARLY.get("https://tool.test/before").text

    @one
    @pytest.mark.parametrize("client", ["urllib", "httpx", "async", "requests", "child"])
    def test_matches(client):
        child = [sys.executable, "-c", f"import urllib.request as u; print(u.urlopen({A!r}).read().decode())"]
        assert {
            "urllib": lambda: urllib.request.urlopen(A).read().decode(),
            "httpx": lambda: EARLY.get(A).text,
            "async": lambda: asyncio.run(EARLY_ASYNC.get(A)).text,
            "requests": lambda: SESSION.get(A).text,
            "child": lambda: subprocess.check_output(child, text=True).strip(),
        }[client]() == "ok"

    @one
    @pytest.mark.parametrize("turn", [1, 2])
    def test_kept_client(turn):
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context())
        assert KEPT.setdefault("opener", urllib.request.build_opener(secure)).open(A).read() == b"ok"

    @one
    def test_mock_transport():
        assert httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(418))).get(B).status_code == 418
        requests.get(A)

    @two
    def test_fixture(around): pass

    @pytest.mark.samerun("two.yaml", allow_unused=True)
    def test_allowed_unused(): requests.get(A)

    @pytest.mark.samerun("one.yaml", direct_ports=[PORT])
    def test_direct_port():
        socket.create_connection(("localhost", PORT)).close()
        requests.get(A)

    @pytest.mark.samerun
    def test_default_place(): assert requests.get(A).text == "ok"

    @pytest.mark.samerun
    class TestOld(unittest.TestCase):
        def setUp(self): self.text = requests.get(A).text
        def test_unittest(self): assert self.text == "ok"

    @one
    def test_configured(): assert requests.get(A + "?nonce=1").text == "ok"

    @one
    def test_swallowed(): assert requests.get(A + "?page=3").status_code == 599

    @one
    def test_raised(): requests.get(A + "?page=3").raise_for_status()

    @two
    def test_unused(): requests.get(A)

    @one
    def test_in_teardown(around): pass

    @two
    def test_and_in_teardown(around): requests.get(A + "?page=3")

    @pytest.mark.samerun("two.yaml", grace=0.05)
    def test_order(): requests.get(B)

    @pytest.mark.samerun("two.yaml", grace=0.05)
    @freezegun.freeze_time("2020-01-01")
    def test_frozen():
        assert time.time() == 1577836800
        requests.get(B, timeout=20)

    @one
    @pytest.mark.xfail
    def test_xfail(): requests.get(B).raise_for_status()

    @pytest.mark.samerun
    @pytest.mark.xfail
    def test_xfail_missing(): pass

    @pytest.fixture
    def skipping(): pytest.skip("no key")

    @pytest.mark.samerun
    def test_skipped_missing(skipping): pass

    @two
    def test_own_failure(): assert 1 == 2

    @two
    def test_skipped(): pytest.skip("not today")

    @pytest.mark.samerun
    def test_missing(): requests.get(A)

    @pytest.mark.samerun("pytest.ini")
    def test_damaged(): requests.get(A)

    @pytest.mark.samerun("one.yaml", allow_unsued=True)
    def test_misspelled(): requests.get(A)

    @pytest.mark.samerun("one.yaml", "two.yaml")
    def test_two_cassettes(): requests.get(A)

    @pytest.mark.samerun("one.yaml", grace=object())
    def test_odd_argument(): requests.get(A)

    @one
    def test_direct():
        with pytest.raises(urllib3.exceptions.HTTPError):
            urllib3.request("GET", f"http://127.0.0.1:{PORT}/live", retries=False)

    @one
    def test_lookup(): socket.getaddrinfo("tool.test", 443)

    @one
    def test_kept_alive(kept_alive): kept_alive.request("GET", "/live")

    @one
    def test_light():
        requests.get(A)
        assert not [name for name in sys.modules if name.startswith(("mitmproxy", "samerun_"))]

    def test_unmarked_last():
        assert {**os.environ, "PYTEST_CURRENT_TEST": ""} == {**BEFORE, "PYTEST_CURRENT_TEST": ""}
        assert "/after" in EARLY.get("https://tool.test/after").text
        assert "/after" in urllib.request.urlopen("https://tool.test/after").read().decode()
        with pytest.raises(urllib.error.HTTPError, match="No samerun test is running"):
            KEPT["opener"].open(A)
"""


@pytest.fixture(scope="module")
def replayed(tmp_path_factory, trust):
    folder, services = tmp_path_factory.mktemp("suite"), Services(trust)
    cassette = Commands(folder, {}).cassette
    for name in ("one", "cassettes/test_it/test_default_place", "cassettes/TestOld.test_unittest"):
        cassette("https://tool.test/a", name=f"{name}.yaml")
    cassette("https://tool.test/a", "https://tool.test/b", name="two.yaml")
    write(folder, "samerun.yaml", "hosts: {tool.test: {ignore_query: [nonce]}}")
    write(folder, "test_it.py", REPLAYED)
    yield run_pytest(folder, services), services
    services.stop()


@pytest.mark.parametrize(
    "name",
    [
        *[f"matches[{client}]" for client in ("urllib", "httpx", "async", "requests", "child")],
        *("kept_client[1]", "kept_client[2]", "mock_transport", "fixture", "allowed_unused", "direct_port"),
        *("default_place", "unittest", "configured", "light", "unmarked_first", "unmarked_last"),
    ],
)
def test_a_test_that_follows_its_cassette_passes(replayed, name):
    assert replayed[0].failures[f"test_{name}"] == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("swallowed", r"^samerun: Replay diverged at step 1 \(tool.test #1\): changed.*page.*remedy.*one\.yaml"),
        ("raised", r"^samerun: Replay diverged at step 1.*the test's own failure.*599"),
        ("unused", r"step 2 \(tool.test #2\): unused"),
        ("in_teardown", r"step 2 \(tool.test #2\): extra"),
        ("and_in_teardown", r"step 2 \(tool.test #2\): changed"),
        ("order", "out-of-order"),
        ("frozen", "out-of-order(?!.*own failure)"),
        ("xfail_missing", "no cassette"),
        ("own_failure", r"^(?!.*samerun:).*assert 1 == 2"),
        ("missing", r"no cassette at cassettes/test_it/test_missing\.cassette; .*--samerun-record"),
        ("damaged", r"^samerun: cannot read .*pytest\.ini"),
        ("misspelled", r"allow_unsued.*allow_unused"),
        ("two_cassettes", "takes one cassette"),
        ("odd_argument", r"bad @pytest.mark.samerun: grace"),
        ("direct", r"^samerun: refused a direct connection to 127\.0\.0\.1:\d+.*ProxyManager"),
        ("lookup", r"^samerun: refused a lookup of tool\.test"),
        ("kept_alive", r"^samerun: refused a direct connection"),
    ],
)
def test_a_test_that_leaves_its_cassette_fails_once_and_says_why(replayed, name, words):
    ((kind, text),) = replayed[0].failures[f"test_{name}"]
    assert kind == "failure"
    assert re.search(words, text, re.DOTALL), text


@pytest.mark.parametrize("name", ["skipped", "skipped_missing", "xfail"])
def test_a_skip_or_an_expected_failure_stays_one(replayed, name):
    assert [kind for kind, _ in replayed[0].failures[f"test_{name}"]] == ["skipped"]


def test_only_unmarked_tests_and_wider_fixtures_reach_a_service(replayed):
    assert [seen.path for seen in replayed[1].seen] == ["/before", "/before", "/wider", "/after", "/after"]


RECORDED = """
    import os, urllib.request, pytest

    pytestmark = pytest.mark.samerun

    def get(path):
        request = urllib.request.Request(f"https://tool.test/{path}", headers={"x-api-key": "fake-0123456789abcdef"})
        with urllib.request.urlopen(request) as answer:
            return answer.read().decode()

    @pytest.fixture
    def closing():
        yield
        assert not os.path.exists("break")

    @pytest.mark.parametrize("path", ["a/b", "a-b"])
    def test_get(path): assert path in get(path)

    def test_body():
        get("body")
        assert not os.path.exists("break")

    def test_teardown(closing): get("teardown")

    def test_quiet(): pass
"""


def test_recording_is_asked_for_and_a_failed_test_keeps_its_cassette(tmp_path, services):
    def contents():
        return {path.name: path.read_bytes() for path in (tmp_path / "cassettes" / "test_it").iterdir()}

    write(tmp_path, "test_it.py", RECORDED)
    first = run_pytest(tmp_path, services, "-Werror", "--samerun-record", "test_it.py")
    assert all_passed(first), first.output
    assert "samerun: recorded 1 call to cassettes/test_it/test_body.cassette" in first.output
    good, body = contents(), tmp_path / "cassettes" / "test_it" / "test_body.cassette"
    assert (len(good), len(services.seen)) == (5, 4)
    assert "fake-0123" not in repr(files.read(body, None))

    (tmp_path / "break").touch()
    broken = run_pytest(tmp_path, services, "--samerun-record=all", "-k", "body or teardown")
    assert broken.output.count("is not written, because its test did not pass") >= 2
    assert (contents(), len(services.seen)) == (good, 6)

    (tmp_path / "break").unlink()
    body.unlink()
    write(tmp_path, "test_it.py", RECORDED.replace('get("teardown")', 'get("other")'))
    spread = run_pytest(tmp_path, services, "-n2", "--samerun-record=missing")
    assert [seen.path for seen in services.seen[6:]] == ["/body"]
    assert [name for name, data in contents().items() if data != good[name]] == [body.name]
    assert "samerun: recorded 1 call" in spread.output
    assert [name for name, failures in spread.failures.items() if failures] == ["test_teardown"]
    assert "Replay diverged at step 1" in spread.failures["test_teardown"][0][1]


def test_a_suite_with_no_marker_loads_only_the_entry_point(tmp_path, services):
    test = """
        import sys, threading

        def test_light(request):
            loaded = {name for name in sys.modules if name.startswith(("samerun", "mitmproxy", "msgspec"))}
            assert loaded == {"samerun", "samerun.pytest_plugin"}
            assert threading.active_count() == 1
            assert not request.config.pluginmanager.has_plugin("samerun-hooks")
    """
    write(tmp_path, "test_it.py", test)
    ran = run_pytest(tmp_path, services, "--samerun-record")
    assert all_passed(ran), ran.output


def test_a_vcrpy_test_and_its_cassette_pass_after_the_edits_on_the_page(tmp_path, services):
    """The page's own test is recorded by vcrpy, and then changed as its diff says."""
    blocks = dict(re.findall(r"```(diff|yaml)\n(.*?)```", (DOCS / "from-vcrpy.md").read_text(), re.DOTALL))
    origin = f"https://localhost:{services.port}"
    lines = blocks["diff"].replace("https://weather.test", origin).replace("https://models.test", origin).splitlines()
    before, after = ("\n".join(line[1:] for line in lines if not line.startswith(mark)) for mark in "+-")
    services.routes |= provider.ROUTES
    write(tmp_path, "conftest.py", f"import os; os.environ['REQUESTS_CA_BUNDLE'] = {str(services.trust.file)!r}")
    write(tmp_path, "test_agent.py", before)
    old = run_pytest(tmp_path, services)
    assert all_passed(old), old.output
    (cassette,) = (tmp_path / "cassettes").iterdir()
    saved = cassette.read_text()
    assert "interactions:" in saved
    assert "fake" not in saved
    assert len(services.seen) == 2

    services.stop()
    prompt = after.replace("test_forecast(", "test_new(").replace("Is it", "Was it")
    query = after.replace("test_forecast(", "test_query(").replace("Oslo", "Bergen")
    write(tmp_path, "test_agent.py", "\n".join([after, prompt, query]))
    write(tmp_path, "samerun.yaml", blocks["yaml"].replace("weather.test", "localhost"))
    new = run_pytest(tmp_path, services)
    assert new.failures["test_forecast"] == []
    assert "$.messages[0].content" in new.failures["test_new"][0][1]
    assert "fake-2" not in new.failures["test_query"][0][1].partition("the test's own failure")[0]
    assert cassette.read_text() == saved
