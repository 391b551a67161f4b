"""Each kind of command that samerun prints is pasted into a shell, and does what the report said."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import samerun as product
import samerun_addons
import samerun_cassettes
from samerun import cli
from samerun.commands import compare
from samerun.reports import command_lines
from tests.harness.calls import call, matcher, request
from tests.harness.commands import SAMERUN, fetch, free_ports, python, until
from tests.harness.seals import needs_seal
from tests.proxy.production.test_expiry import HOUR, put
from tests.proxy.test_departures import TOKEN, WITH_TOKEN
from tests.proxy.test_trigger import incident, service

A, B, PAY = "https://tool.test/a", "https://tool.test/b", "https://pay.test/refunds"
CONFIG = "--config=my rules.yaml"
AWKWARD = "-it's $(touch owned) `touch owned`.yaml"


@pytest.fixture
def paste(samerun):
    """Runs the one `samerun NAME` that a report has. The folder's own samerun.yaml is broken, so it needs --config."""
    (samerun.folder / "samerun.yaml").write_text("no-such-key: 1")
    (samerun.folder / "my rules.yaml").write_text("hosts: {}")

    def paste(done, name):
        lines = re.findall(
            rf"(?:^ *|: )(\S*samerun {name} (?:'[^']*'|\"[^\"]*\"|[^'\"\n])*)", done.stderr, re.MULTILINE
        )
        assert len(lines) == 1, done.stderr
        return samerun.shell(lines[0])

    (samerun.folder / "agent.py").write_text(fetch()[2])
    yield paste
    assert not (samerun.folder / "owned").exists()


def agent(*requests):
    return [fetch()[0], "agent.py", *requests]


def posted(url, **body):
    return {"request": {"method": "POST", "url": url, "json": body}, "response": {"body": "recorded"}}


def test_a_changed_refund_is_stubbed_and_never_paid(samerun, services, paste):
    url = f"{PAY}/';$(touch${{IFS}}owned)'"
    cassette = samerun.cassette(posted(url, amount=10), name=AWKWARD, labels={"asked": f'{url} {{"amount": 90}}'})
    done = samerun("replay", f"./{cassette}", CONFIG, "--report", "report.json", "--", *agent("{asked}"))
    suggested = samerun.json("report.json")["divergence"]["commands"][0]
    assert ("--live" in done.stderr, suggested["line"] in done.stderr) == (False, True)
    pasted = paste(done, "replay")
    assert (pasted.returncode, pasted.stdout, services.seen) == (98, "200 recorded\n", [])
    assert samerun.json("report.json")["verdict"] == "stubbed"


def test_a_new_post_is_stubbed_with_the_rule_that_comes_with_it(samerun, services, paste):
    done = samerun("replay", samerun.cassette(), CONFIG, "--", *agent(f"{PAY} 90"))
    rule = re.search(r"add this to my rules.yaml:\n(hosts:\n.*)", done.stderr)[1]
    (samerun.folder / "my rules.yaml").write_text(rule)
    pasted = paste(done, "replay")
    assert (pasted.returncode, pasted.stdout, services.seen) == (98, "200 {}\n", [])


def test_a_suite_suggests_a_replay_of_the_one_cassette_and_learn(samerun, services, paste):
    samerun.cassette(f"{A}?n=17", name="runs/one.yaml")
    done = samerun("test", "runs", CONFIG, "-j1", "--show-values", "--report=all.json", "--", *agent(f"{A}?n=42"))
    assert (paste(done, "replay").returncode, [seen.path for seen in services.seen]) == (98, ["/a?n=42"])
    assert "no rule should hide" in paste(done, "learn").stderr
    assert samerun.json("all.json")["command"] == "test"


def test_compare_suggests_a_stub_and_names_no_path(samerun, services, paste):
    old, new = (f"{agent()[0]} agent.py '{PAY} {{\"amount\": {amount}}}'" for amount in (10, 90))
    cassette = samerun.cassette(posted(PAY, amount=10))
    done = samerun("compare", cassette, CONFIG, "--repeat=1", "--baseline", old, "--candidate", new)
    assert ("--stub 'POST pay.test/*'" in done.stderr, "fork" in done.stderr) == (True, False)
    assert (paste(done, "replay").returncode, services.seen) == (98, [])


def test_compare_neither_widens_live_nor_stubs_in_its_place():
    found = matcher(call(f"{A}?q=a"), call(request(f"{B}/pay", "1"))).ask(request(f"{A}?q=b"))
    assert (found.commands[0].options, compare._way_on(found)) == (("--live", "tool.test/a"), ())


def test_a_service_keeps_its_trigger(samerun, services, paste):
    (port,) = free_ports(1)
    trigger = ["--trigger", f"localhost:{port}", "--before", "echo 'up' >> before.log"]
    done = samerun("replay", incident(samerun), CONFIG, *trigger, "--", *service(port, "500 strays"))
    pasted = paste(done, "replay")
    assert ("/other" in [seen.path for seen in services.seen], "the service answered" in pasted.stderr) == (True, True)
    assert (samerun.folder / "before.log").read_text() == "up\nup\n"


def test_a_stand_in_is_fetched_for_real(samerun, services, paste):
    services.routes["/token"] = lambda handler: handler.reply({"access_token": TOKEN})
    samerun("record", CONFIG, "--", *python(WITH_TOKEN))
    done = samerun("replay", "run.cassette", CONFIG, "--live=tool.test", "--", *python(WITH_TOKEN, "new"))
    assert ("cause: stand-in" in done.stderr, paste(done, "replay").returncode) == (True, 98)
    assert services.seen[-1].headers["authorization"] == f"Bearer {TOKEN}"


def test_an_expired_token_gets_the_recorded_clock(samerun, paste):
    login = {"request": {"url": A}, "response": {"json": {"access_token": "samerun-redacted", "expires_at": 1.6e9}}}
    refreshing = python(
        f"import json, time; from urllib.request import urlopen as get; ends = json.load(get({A!r}))['expires_at']; "
        f"time.time() < ends or get({A!r})"
    )
    cassette = samerun.cassette(login, samerun=2, defaults=2, time="2020-01-01T00:00:00Z")
    done = samerun("replay", cassette, CONFIG, "--clock=real", "--", *refreshing)
    assert (done.returncode, paste(done, "replay").returncode) == (99, 0)


def test_results_in_another_batch_get_the_recorded_pace(samerun, paste):
    def asking(*texts, **times):
        return posted(A, messages=[{"role": "user", "content": text} for text in texts]) | times

    calls = [asking("a", at=0, took=0.02), asking("b", at=0.01, took=0.02), asking("a", "b", at=0.1, took=0)]
    asked = [f"{A} {json.dumps(call['request']['json'])}" for call in (*calls[:2], asking("b", "a"))]
    done = samerun("replay", samerun.cassette(*calls), CONFIG, "--grace=0.1", "--", *agent(*asked))
    assert ("yaml --pace" in done.stderr, "played 2 of 3" in paste(done, "replay").stderr) == (True, True)


def test_an_expired_run_leads_to_its_shape(samerun, paste):
    expired, shape = put(samerun.folder / "a store", 2 * HOUR, HOUR), put(samerun.folder / "a store", 0, HOUR, "shape")
    done = samerun("replay", expired, CONFIG, "--before", "true", "--", "true")
    assert Path(shape).name in paste(done, "ls").stdout


def test_serve_says_which_remedies_it_lacks_and_where_a_rule_goes(samerun, paste):
    server = samerun.serve("replay", samerun.cassette(), CONFIG)
    samerun.shell(f"curl -s --noproxy '' -x {server.url} -d 90 http://pay.test/refunds")
    until(lambda: "for --stub, samerun has to start the agent" in server.log())
    assert "add this to my rules.yaml:" in server.log()


def test_an_agent_that_stops_early_is_allowed_to(samerun, paste):
    done = samerun("replay", samerun.cassette(A, B), CONFIG, "--", *agent(A))
    assert (done.returncode, paste(done, "replay").returncode) == (99, 0)


def test_a_client_that_went_round_the_proxy_is_sent_to_the_doctor(samerun, services, paste):
    direct = ["curl", "-s", "--noproxy", "*", "{url}"]
    cassette = samerun.cassette(A, labels={"url": f"http://127.0.0.1:{services.port}/"})
    done = samerun("replay", cassette, CONFIG, "--no-seal", "--no-intercept", "--", *direct)
    assert ("cause: bypass" in done.stderr, "--allow-unused" in done.stderr) == (True, False)
    assert (paste(done, "doctor").returncode, services.connections) == (99, 2)


def test_a_client_that_refused_the_certificate_is_not_to_be_allowed(samerun):
    wary = python(f"import ssl, urllib.request as u; u.urlopen({A!r}, context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))")
    done = samerun("replay", samerun.cassette(A), "--", *wary)
    assert ("cause: certificate" in done.stderr, "--allow-unused" in done.stderr) == (True, False), done.stderr


def test_another_working_folder_gets_a_rule_for_the_real_one(samerun, paste):
    asked = agent(f"{A} {json.dumps({'task': f'Work in {samerun.folder.resolve()} now'})}")
    arguments = ("replay", samerun.cassette(posted(A, task="Work in /srv/app now")), CONFIG, "--", *asked)
    done = samerun(*arguments)
    (samerun.folder / "my rules.yaml").write_text(re.search(r"\n(hosts:\n(?:  .*\n)+)", done.stderr)[1])
    assert ("cause: working-folder" in done.stderr, samerun(*arguments).returncode) == (True, 0)


@needs_seal
def test_a_blocked_port_is_allowed(samerun, services, paste):
    connect = python(f"import socket; socket.create_connection(('127.0.0.1', {services.port})); print('reached')")
    done = samerun("replay", samerun.cassette(samerun=2, defaults=2), CONFIG, "--no-intercept", "--", *connect)
    assert (done.stdout, paste(done, "replay").stdout) == ("", "reached\n")


def test_a_recording_with_no_calls_is_sent_to_the_doctor(samerun, paste):
    pasted = paste(samerun("record", CONFIG, "--label", "who=a 'b'", "--", "echo", "{who}"), "doctor")
    assert (pasted.returncode, pasted.stdout) == (99, "a 'b'\n")


def test_a_crash_on_a_placeholder_gets_a_rule_for_a_value_that_parses(samerun, paste):
    login = {"request": {"url": A}, "response": {"json": {"access_token": "samerun-redacted"}}}
    parses = python(
        "import json, sys; from urllib.request import urlopen as get; "
        f"json.load(get({A!r}))['access_token'].split('|')[1]; get({B!r})"
    )
    arguments = ("replay", samerun.cassette(login, B, outcome={"exit_code": 0}), CONFIG, "--", *parses)
    done = samerun(*arguments)
    assert ("cause: stand-in" in done.stderr, "--allow-unused" in done.stderr) == (True, False)
    rule = re.search(r"\n(hosts:\n.*)", done.stderr)[1]
    (samerun.folder / "my rules.yaml").write_text(rule.replace("samerun-redacted", "a|b"))
    assert samerun(*arguments).returncode == 0


@needs_seal
def test_a_crash_before_any_call_is_one_even_if_the_recording_failed_too(samerun):
    done = samerun("replay", samerun.cassette(A, outcome={"exit_code": 1}), "--", *python("import no_such_module"))
    assert "cause: crash" in done.stderr


def test_any_other_crash_is_not_to_be_allowed(samerun):
    crash = python(f"import urllib.request as u; u.urlopen({A!r}); 1 / 0")
    done = samerun("replay", samerun.cassette(A, B, outcome={"exit_code": 0}), "--", *crash)
    assert ("cause: crash" in done.stderr, "--allow-unused" in done.stderr) == (True, False)


def test_a_fork_of_a_field_that_is_not_there_shows_the_step(samerun, paste):
    cassette = f"./{samerun.cassette(posted(A, n=1), name=AWKWARD)}"
    done = samerun("fork", cassette, CONFIG, "--at=1", "--response=$.x=1", "-o", "new.cassette", "--", "true")
    assert "recorded" in paste(done, "show").stdout


def test_lint_suggests_a_copy_without_the_credential(samerun, paste):
    cassette = samerun.cassette(
        {"request": {"url": A, "headers": {"authorization": "Bearer k7f3q9x2p2w8z5m4"}}, "response": {}}
    )
    assert paste(samerun("lint", cassette, CONFIG), "convert").returncode == 0
    assert "k7f3q9x2" not in (samerun.folder / "run.clean.yaml").read_text()


def test_an_update_suggests_a_cassette_for_a_file_that_it_cannot_write(samerun, paste):
    vcr = f"interactions: [{{request: {{method: GET, uri: '{A}'}}, response: {{status: {{code: 200}}}}}}]"
    (samerun.folder / "v c r.yaml").write_text(vcr)
    done = samerun("test", "v c r.yaml", CONFIG, "--update", "--live=tool.test", "--", *agent(B))
    assert (paste(done, "convert").returncode, (samerun.folder / "v c r.cassette").exists()) == (0, True)


def test_a_flow_file_is_exported_as_the_error_says(samerun):
    from mitmproxy.io import FlowWriter
    from mitmproxy.test import tflow

    with (samerun.folder / "it's.flows").open("wb") as file:
        FlowWriter(file).add(tflow.tflow(resp=True))
    line = re.search(r"mitmdump .*", samerun("show", "it's.flows").stderr)[0]
    assert samerun.shell(f"{line} --set confdir=.").returncode == 0
    assert samerun("show", "it's.flows.har").returncode == 0


def spelled(given, *wanted, agent=()):
    with click.Context(cli.samerun) as root:
        cli.samerun.resolve_command(root, given)
        return command_lines.line(*wanted, agent=agent)


def words_in(line, **variables):
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, env=variables, check=True)
    return [os.fsdecode(word) for word in printed.stdout.split(b"\0")[:-1]]


def test_every_word_stays_one_word_and_the_line_has_no_control_character():
    words = ["", "a b", "'; touch owned; '", "$HOME `id` !!", "two\nlines", "\x1b[2J'\\\t\r", "\u202eé", "\udcff"]
    line = spelled(["replay", "x", "--", "true"], "doctor", agent=words)
    assert (words_in(line), line.replace("\n", "").isprintable()) == (["samerun", "doctor", "--", *words], True)


def test_options_go_only_where_they_are_taken_and_as_they_were_typed():
    given = [
        "test",
        "runs",
        "-j2",
        "--no-seal",
        "--grace=1e0",
        "--clock",
        "real",
        "--allow-port=1",
        "--allow-port=2",
        "--report=r.json",
        "--",
        "a",
        "--pace",
    ]
    assert spelled(given, "replay", "f", "--clock", "recorded") == (
        "samerun replay f --clock recorded --no-seal --grace 1e0 --allow-port 1 --allow-port 2"
    )
    assert spelled(["serve", "replay", "f", "--config", "c", "--pace"], "ls", "s") == "samerun ls s --config c"


def test_an_option_is_not_given_twice_nor_one_whose_file_has_been_written():
    given = ["replay", "f", "--live=a.test", "--live=b.test", "-o", "new", "--keep-workspace=kept", "--", "a"]
    assert spelled(given, "replay", "f", "--live", "a.test") == "samerun replay f --live a.test --live b.test"


def test_commands_that_replay_carry_every_option_that_they_share():
    root = click.Context(cli.samerun)
    metavars = {}
    for name in ("replay", "learn", "test", "compare", "fork", "drift", "doctor", "show", "convert"):
        for option in cli.samerun.get_command(root, name).params:
            if isinstance(option, click.Option) and option.opts[-1] != "--output":
                assert metavars.setdefault(option.opts[-1], option.metavar) == option.metavar, (name, option)


def test_samerun_is_named_by_its_path_if_the_shell_would_not_find_it(monkeypatch, tmp_path):
    def program(started, path):
        monkeypatch.setattr(sys, "argv", [started])
        monkeypatch.setenv("PATH", str(path))
        return command_lines.line("ls").removesuffix(" ls")

    assert (program(SAMERUN, Path(SAMERUN).parent), program("my env/samerun", tmp_path)) == (
        "samerun",
        "'my env/samerun'",
    )
    assert program("/lib/samerun/__main__.py", tmp_path).endswith(" -m samerun")


def test_a_credential_is_left_to_a_variable(monkeypatch):
    key, password = "k7f3q9x2p2w8z5m4", "psql postgres://me:p2w8z5m4k7@db/x"
    monkeypatch.setenv("DESK_KEY", key)
    given = [
        "--trigger-header",
        f"Authorization: Bearer {key}",
        "--trigger-header",
        "X-Own: 1234",
        "--before",
        password,
    ]
    line = spelled(["replay", "f", *given, "--", "a"], "replay", "f")
    assert not re.search("k7f3|p2w8|1234", line)
    asked = dict(zip(re.findall(r"SECRET_\w+", line), ["1234", password], strict=True))
    assert words_in(line, DESK_KEY=key, **asked)[3:] == given


def test_no_message_spells_a_command_for_itself():
    """It would lack its file and options. These three only say which command is speaking, or is expected."""
    speaking = re.compile(r"only `samerun serve|as `samerun serve|`samerun attach` (went|do)|is `samerun doctor`")
    spells = re.compile(rf"(?<!Reached )(?<!No )samerun ({'|'.join(cli.COMMANDS)})\b")
    found = []
    for package in (product, samerun_addons, samerun_cassettes):
        for path in Path(package.__file__).parent.rglob("*.py"):
            if spells.search(source := path.read_text()):
                nodes = list(ast.walk(ast.parse(source)))
                docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
                texts = [str(one.value) for one in nodes if isinstance(one, ast.Constant) and id(one) not in docstrings]
                found += [text for text in texts if spells.search(text) and not speaking.search(text)]
    assert found == []
