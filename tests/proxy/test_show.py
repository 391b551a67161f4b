import json
import os
import pty
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from samerun.cli import samerun as command
from tests.harness.commands import python

CLAIM = Path(__file__).parents[2] / "examples/claims/cassettes/CLM-10009.yaml"
ESCAPES = "<b>\x1b[2J\x1b]0;title\x07\x1b[35m\x9b31m\r\x08\x00\n  9  forged.test"


def show(*arguments, columns=120):
    result = CliRunner().invoke(command, ["show", *map(str, arguments)], env={"COLUMNS": str(columns)})
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result


def on_a_terminal(samerun, *arguments, **env):
    ours, theirs = pty.openpty()
    process = samerun.start("show", *arguments, stdout=theirs, stderr=theirs, env={"NO_COLOR": ""} | env)
    os.close(theirs)
    output = b""
    with suppress(OSError):  # Linux ends a terminal with an error
        while data := os.read(ours, 65536):
            output += data
    os.close(ours)
    assert process.wait() == 0, output
    return output.decode().replace("\r\n", "\n")


def test_a_run_reads_as_a_conversation_with_each_turn_once():
    lines = show(CLAIM).stdout.splitlines()
    assert lines[:2] == ["exited 1; 7 calls; 4 hosts; full tier", "claim=CLM-10009  kind=smudged"]
    start = lines.index("  3  provider.test  claude-sonnet-5  200  tool_use")
    assert lines[start + 1 : start + 5] == [
        '     calls    ocr_document {"document":"DOC-10009-1"}',
        "  4  ocr.test  POST /read  200",
        '     sent     {"document":"DOC-10009-1"}',
        '     answer   {"material":"drywall","area":90,"confidence":0.48}',
    ]
    assert [sum(words in line for line in lines) for words in ("Triage claim", "confidence")] == [1, 1]


def test_long_text_is_cut_to_the_terminal_in_brief_and_whole_in_its_step():
    assert max(map(len, show(CLAIM, columns=70).stdout.splitlines())) == 70
    assert "End with decide_claim." not in show(CLAIM, columns=70).stdout
    assert "End with decide_claim." in show(CLAIM, "--step", 1, columns=70).stdout.partition("\nRequest\n")[0]


def test_failed_calls_are_named_at_the_top(samerun):
    refused = {"request": {"url": "https://tool.test/"}, "response": {"status": 429}}
    path = samerun.folder / samerun.cassette(refused, "https://tool.test/", refused)
    assert show(path).stdout.splitlines()[1] == "2 calls failed: step 1, 3"


def test_a_step_gives_its_key_and_the_whole_request_and_answer():
    recorded = json.loads(show(CLAIM, "--json").stdout)["calls"][6]
    reading, request, answer = re.split(r"\n(?:Request|Answer)\n", show(CLAIM, "--step", 7).stdout)
    assert recorded["key"] in reading
    assert request.startswith("POST https://provider.test/v1/messages\n")
    assert len(json.loads(request.partition("\n\n")[2])["messages"]) == 7
    assert json.loads(answer.partition("\n\n")[2])["content"][0]["input"]["payout"] == -748


def test_the_request_that_started_the_run_is_step_0(samerun):
    ingress = {"request": {"url": "http://agent.test/triage"}, "response": {"status": 500, "body": "it broke"}}
    path = samerun.folder / samerun.cassette("https://tool.test/", outcome={"ingress": ingress})
    assert " in  agent.test  GET /triage  500" in show(path).stdout
    assert show(path, "--step", 0).stdout.endswith("it broke\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--step", 8], "has 7 calls, so there is no step 8"),
        (["--step", 0], "no step 0"),
        (["--step", 1, "--json"], "only one of"),
    ],
)
def test_wrong_usage_is_named(arguments, words):
    result = show(CLAIM, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_the_page_is_a_private_file_and_never_replaces_the_cassette(tmp_path):
    cassette, page = Path(shutil.copy(CLAIM, tmp_path)), tmp_path / "run.html"
    assert show(cassette, "--html", page).exit_code == 0
    assert "Triage claim CLM-10009." in page.read_text()
    assert page.stat().st_mode & 0o777 == 0o600
    assert show(cassette, "--html", cassette).exit_code == 2
    assert cassette.read_bytes() == CLAIM.read_bytes()
    result = show(cassette, "--html", tmp_path)
    assert (result.exit_code, "cannot write" in result.stderr) == (125, True)


def test_colour_goes_to_a_terminal_only_and_follows_no_color(samerun):
    assert "\x1b[31mexited 1" in on_a_terminal(samerun, CLAIM)
    assert "\x1b" not in on_a_terminal(samerun, CLAIM, NO_COLOR="1") + samerun("show", CLAIM).stdout


def test_recorded_control_characters_never_reach_the_terminal(samerun):
    text = ESCAPES + "\u202e"
    use = {"type": "tool_use", "name": text, "input": {text: text}}
    request = {"model": text, "tools": [use], "messages": [{"role": "user", "content": text}]}
    model = {
        "request": {"method": "POST", "url": "https://model.test/v1/messages", "json": request},
        "response": {"json": {"content": [{"type": "text", "text": text}, use], "stop_reason": text}},
    }
    plain = {
        "request": {"method": "POST", "url": "https://tool.test/\x1b[2J", "body": text},
        "response": {"headers": {"x-note": "\x1b[2J\x9b"}, "body": text},
        "end": "dropped",
        "error": text,
    }
    name = samerun.cassette(model, plain, labels={text: text}, outcome={"inexact": text})
    outputs = [on_a_terminal(samerun, name, *more) for more in ([], ["--step=1"], ["--step=2"])]
    for output in outputs:
        assert r"\x1b[2J\x1b]0;title\x07" in output
        without_our_colours = re.sub(r"\x1b\[(?:0|1|2|31|32|33|36)m", "", output)
        assert without_our_colours.replace("\n", "").isprintable()
    assert not re.search(r"^ *9  forged", show(samerun.folder / name).stdout, re.MULTILINE)


def test_text_that_the_terminal_cannot_encode_is_spelled_out(samerun):
    name = samerun.cassette({"request": {"url": "https://tool.test/"}, "response": {"body": "5 €"}})
    assert "5 \\u20ac" in samerun("show", name, env={"PYTHONIOENCODING": "latin-1"}).stdout


@pytest.mark.parametrize("tier", ["full", "shape"])
def test_tokens_are_counted_unless_they_are_a_shapes_filler(samerun, tier):
    request = {"method": "POST", "url": "https://model.test/v1/responses", "json": {"model": "m", "input": "x"}}
    answer = {"json": {"output": [], "status": "completed", "usage": {"input_tokens": 1, "output_tokens": 1}}}
    path = samerun.folder / samerun.cassette(*[{"request": request, "response": answer}] * 2, tier=tier)
    assert re.findall(r"(\d) in, \d out", show(path).stdout) == (["2", "1", "1"] if tier == "full" else [])


def test_show_does_without_mitmproxy(tmp_path):
    code = """
import sys
from samerun.cli import samerun
for more in ([], ["--step=1"], ["--json"], ["--html", sys.argv[2]]):
    samerun(["show", sys.argv[1], *more], standalone_mode=False)
assert "jinja2" in sys.modules and "mitmproxy" not in sys.modules
"""
    subprocess.run(python(code, CLAIM, tmp_path / "run.html"), check=True, capture_output=True)


def test_every_real_recording_shows_each_of_its_steps(corpus):
    for path in corpus:
        steps = re.findall(r"^ {0,2}(\d+)  \S", show(path).stdout, re.MULTILINE)
        assert steps == [str(call["step"]) for call in json.loads(show(path, "--json").stdout)["calls"]], path.name
        assert "\nAnswer\n" in show(path, "--step", steps[-1]).stdout, path.name
