"""`samerun replay` and `samerun serve replay FILE`, as processes."""

import html
import json
import re
import socket
import ssl
import subprocess

import httpx
import pytest

from samerun.agent import launch, namespace
from samerun.agent.command import with_labels
from samerun.agent.launch import Launcher, SealError
from samerun.commands import serving
from samerun_cassettes.errors import SamerunError
from tests.harness.commands import fetch, python
from tests.harness.seals import needs_seal

A, B = "https://tool.test/a", "https://tool.test/b"


def test_a_replay_that_matches_exits_as_the_agent_does(samerun):
    agent = python("import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read()); sys.exit(1)", "{url}")
    cassette = samerun.cassette(A, outcome={"exit_code": 1}, labels={"url": A})
    done = samerun("replay", cassette, "--report", "report.json", "--", *agent)
    assert (done.returncode, done.stdout) == (1, "b'ok'\n")
    assert done.stderr.endswith("matched: played 1 of 1 call (full tier); the agent exited 1, as in the recording\n")
    expected = {
        "verdict": "matched",
        "exit_code": 1,
        "recorded_exit_code": 1,
        "played": 1,
        "recorded": 1,
        "divergence": None,
    }
    assert samerun.json("report.json").items() >= expected.items()


def test_an_agent_that_swallows_the_599_still_fails_with_one_finding(samerun):
    asked = {
        "method": "POST",
        "url": A,
        "json": {"system": "You triage motor claims for an insurer. Be brief and exact."},
    }
    cassette = samerun.cassette({"request": asked, "response": {}})
    edited = A + ' {"system": "You triage motor claims for an insurer. Be \\u001b[31mkind and exact."}'
    done = samerun("replay", cassette, "--report", "report.json", "--", *fetch(edited, edited))
    found = samerun.json("report.json")["divergence"]
    assert (done.returncode, found["kind"], found["cause"], done.stderr.count("Replay diverged")) == (
        99,
        "changed",
        "prompt",
        1,
    )
    assert f"recorded {found['recorded_hash']}, replayed {found['hash']}" in done.stderr
    assert "Be [-brief-]{+\\x1b[31mkind+} and" in done.stderr


@pytest.mark.parametrize(("flags", "code", "verdict"), [([], 99, "diverged"), (["--allow-unused"], 0, "matched")])
def test_calls_left_unused_are_a_divergence_unless_allowed(samerun, flags, code, verdict):
    done = samerun("replay", samerun.cassette(A, B), *flags, "--report", "report.json", "--", *fetch(A))
    assert (done.returncode, samerun.json("report.json")["verdict"], "unused" in done.stderr) == (
        code,
        verdict,
        not flags,
    )


def test_live_forwards_a_miss_and_exits_98(samerun, services):
    cassette = samerun.cassette("https://model.test/old", A)
    done = samerun(
        "replay", cassette, "--live", "model.test", "--report", "report.json", "--", *fetch("https://model.test/new", A)
    )
    assert (done.returncode, samerun.json("report.json")["verdict"]) == (98, "went-live")
    assert [seen.path for seen in services.seen] == ["/new"]


def test_an_exception_in_samerun_is_a_599_and_exit_125(samerun):
    broken = "import samerun.cli as c, samerun_cassettes.matching.matcher as m; m.Matcher.ask = None; c.main()"
    command = python(broken, "replay", samerun.cassette(A), "--", *fetch(A))
    done = subprocess.run(command, cwd=samerun.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout[:3], "internal error: TypeError" in done.stderr) == (125, "599", True)


@needs_seal
@pytest.mark.parametrize(("flags", "is_sealed"), [([], True), (["--live", "*"], True), (["--no-seal"], False)])
def test_a_sealed_client_that_ignores_the_proxy_reaches_nothing(samerun, services, flags, is_sealed):
    direct = ["curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{services.port}/"]
    samerun("replay", samerun.cassette(), *flags, "--report", "report.json", "--", *direct)
    assert (samerun.json("report.json")["sealed"], services.connections) == (is_sealed, 0 if is_sealed else 1)


def test_where_sealing_is_not_allowed_it_is_said_or_is_an_error(monkeypatch, tmp_path):
    def refuse():
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(namespace, "unshare", refuse)
    monkeypatch.setattr(launch, "_has_one_thread", lambda: True)  # only a fork of this process has that patch
    agent = Launcher(tmp_path, seal=None).start(["true"])
    agent.listener.close()
    assert (agent.wait(), agent.sealed, agent.unsealed_because) == (0, False, "Operation not permitted")
    with pytest.raises(SealError, match="Operation not permitted"):
        Launcher(tmp_path, seal=True).start(["touch", str(tmp_path / "ran")])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["missing.cassette", "--", "echo", "ran"], 125, "cannot read missing.cassette: No such file"),
        ([".", "--", "echo", "ran"], 125, "Is a directory"),
        (["run.yaml", "--report", "/dev/null/x", "--", "echo", "ran"], 125, "cannot write /dev/null/x"),
        (["run.yaml", "--", "echo", "{claim}"], 125, "no label 'claim'"),
        (["run.yaml", "--", "no-such-program"], 127, "command not found"),
        (["run.yaml", "--grace", "nan", "--", "echo", "ran"], 2, "not a number"),
    ],
)
def test_bad_input_stops_the_replay_before_the_agent_starts(samerun, arguments, code, message):
    samerun.cassette(A)
    done = samerun("replay", *arguments)
    assert (done.returncode, done.stdout, message in done.stderr) == (code, "", True)


def test_a_label_is_one_argument_and_never_code():
    labels = {"claim": "a b; $(c)", "safe": "CLM-1"}
    assert with_labels(["{safe}", "--id={claim}", "{claim}", '{"a": {b}}'], labels) == [
        "{safe}",
        "--id=a b; $(c)",
        "a b; $(c)",
        '{"a": {b}}',
    ]
    assert with_labels(["sh", "-c", "agent {safe}"], labels)[2] == "agent CLM-1"
    with pytest.raises(SamerunError, match="argument of its own"):
        with_labels(["sh", "-c", "agent {claim}"], labels)


@pytest.mark.parametrize(("asked", "code", "verdict"), [(A, 0, "matched"), (B, 99, "diverged")])
def test_serve_replay_answers_until_it_is_stopped_and_then_gives_its_verdict(samerun, asked, code, verdict):
    proxy = samerun.serve("replay", samerun.cassette(A), "--report", "report.json")
    answer = httpx.get(asked, proxy=proxy.url, verify=ssl.create_default_context(cafile=proxy.certificate))
    proxy.terminate()
    assert (answer.status_code, proxy.wait(), samerun.json("report.json")["verdict"]) == (
        599 if code else 200,
        code,
        verdict,
    )


def test_serve_beyond_loopback_needs_a_token_or_open(samerun):
    done = samerun("serve", "replay", samerun.cassette(A), "--listen", "192.0.2.1:0")
    assert (done.returncode, "SAMERUN_TOKEN" in done.stderr) == (125, True)


@pytest.mark.parametrize("command", ["replay", "test"])
def test_a_report_never_replaces_a_cassette(samerun, command):
    cassette, other = samerun.cassette(A), samerun.cassette(B, name="other.yaml")
    before = (samerun.folder / other).read_bytes()
    done = samerun(command, "--report", other, cassette, "--", *fetch(A))
    assert (done.returncode, done.stdout, (samerun.folder / other).read_bytes()) == (125, "", before)


@pytest.mark.parametrize("sent", ["GET a b c d\r\n\r\n", "CONNECT a.test:22 HTTP/1.1\r\n\r\n\x01 not HTTP"])
def test_what_is_not_http_is_a_warning_in_the_report(samerun, sent):
    agent = python(
        "import os, socket, sys; s = socket.create_connection(('127.0.0.1', os.environ['http_proxy'].split(':')[2]));"
        "s.sendall(sys.argv[1].encode()); s.makefile('rb').read()",
        sent,
    )
    samerun("replay", samerun.cassette(), "--report=report.json", "--", *agent)
    assert "not valid HTTP" in samerun.json("report.json")["warnings"][0]


def test_every_edit_of_a_prompt_is_reported_and_no_other(samerun):
    old = (
        "You are a careful clerk who settles motor claims for an insurer, one claim at a time.\n"
        "Read the claim form, the photographs and the policy before you decide on anything at all.\n"
        "Where the papers disagree with one another, say which of them you believed, and why you did.\n"
        "You must never pay a claim that is above the limit of the policy without a second opinion.\n"
        "Write to the claimant in plain words, and give the number of the claim in every letter.\n"
        "Keep a note of each tool that you called, and of what it told you, for the auditors to read.\n"
        "End with the decision in one word."
    )
    new = old.replace("careful", "quick").replace("must never", "may always").replace("one word", "one line")
    cassette = samerun.cassette({"request": {"method": "POST", "url": A, "json": {"system": old}}, "response": {}})
    body = json.dumps({"system": new})
    done = samerun("replay", cassette, "--report", "report.json", "--", *fetch(f"{A} {body}"))
    edits = ["careful", "quick", "must never", "may always", "word", "line"]
    assert re.findall(r"(?:\[-|\{\+)(.*?)(?:-\]|\+\})", done.stderr) == edits
    found = samerun.json("report.json")["divergence"]
    (difference,) = found["differences"]
    assert [edit["text"] for edit in difference["edits"] if edit["mark"] != "same"] == edits
    kept = [edit for edit in difference["edits"] if edit["mark"] != "removed"]
    assert sum(edit.get("left_out") or len(edit["text"]) for edit in kept) == len(new) > len(difference["replayed"])
    assert ("must never pay" in difference["recorded"], "may always pay" in difference["replayed"]) == (True, True)
    assert (found["sent"]["body"], json.loads(done.stdout[4:])["divergence"]["sent"]) == (body, None)
    samerun("replay", cassette, "--report", "report.html", "--", *fetch(f"{A} {body}"))
    page = (samerun.folder / "report.html").read_text()
    assert [re.findall(f"<{tag}>(.*?)</{tag}>", page) for tag in ("del", "ins")] == [edits[::2], edits[1::2]]
    assert json.loads(html.unescape(re.search(r'more sent.*?class="body">(.*?)</pre>', page, re.DOTALL)[1])) == {
        "system": new
    }
    assert re.search(r'class="rule command">\S*samerun replay run.yaml --stub', page)


def test_a_divergence_is_printed_at_once_and_an_agent_that_keeps_retrying_is_stopped(samerun):
    """The agent waits for a line of input, which comes only once the report has been read."""
    retrying = python(
        "import sys, urllib.request as u\n"
        "for attempt in range(100_000):\n"
        "    try: u.urlopen(sys.argv[1])\n"
        "    except OSError: attempt or input()",
        B,
    )
    hasty = "import samerun.cli as c, samerun_addons.replaying.replayer as r; r.LONGEST_RETRYING = 0.2; c.main()"
    command = ["timeout", "60", *python(hasty, "replay", samerun.cassette(A), "--", *retrying)]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=samerun.folder, **pipes) as process:
        assert any("Replay diverged" in line for line in process.stderr)
        process.stdin.write("\n")
        process.stdin.flush()
        rest = process.stderr.read()
    assert (process.returncode, "kept retrying" in rest, "Replay diverged" in rest) == (99, True, False)


def test_a_name_to_listen_on_that_does_not_resolve_is_said_so(monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    with pytest.raises(SamerunError, match="that name does not resolve"):
        serving.bind("a..test", 0)
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(SamerunError, match=r"cannot listen on nowhere\.test:80: that name does not resolve"):
        serving.bind("nowhere.test", 80)


def test_a_platform_with_no_fcntl_is_said_to_be_one(tmp_path):
    without = "import sys; sys.modules['fcntl'] = None; from samerun.cli import main; main()"
    done = subprocess.run(python(without, "record", "--", "true"), cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "has no fcntl" in done.stderr) == (125, 1, True)
