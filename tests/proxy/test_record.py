"""`samerun record`, as a process."""

import os
import pty
import resource
import signal
import subprocess

import certifi
import pytest
import zstandard

from samerun_cassettes.formats import files
from tests.harness.commands import SAMERUN, fetch, python

CALL_THEN_WAIT = """
import signal, sys, time, urllib.request
seen = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, frame: seen.append(number))
urllib.request.urlopen("https://tool.test/a").read()
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
print("signals", seen)
sys.exit(7)
"""


def test_the_agent_keeps_its_input_output_and_exit_code(samerun):
    agent = (
        "import sys, urllib.request as u; u.urlopen('https://tool.test/' + sys.argv[1]); print(input()); sys.exit(3)"
    )
    done = samerun("record", "--label", "claim=CLM-1", "--", *python(agent, "{claim}"), input="typed\n")
    assert (done.returncode, done.stdout) == (3, "typed\n")
    assert done.stderr == "samerun: recorded 1 call to run.cassette; the agent exited 3\n"
    cassette = files.read(samerun.folder / "run.cassette", None)
    assert (cassette.exit_code, cassette.run.labels, cassette.calls[0].request.path) == (
        3,
        {"claim": "CLM-1"},
        "/CLM-1",
    )


def test_the_key_is_nowhere_in_the_cassette_and_another_key_replays(samerun, services):
    def agent(key):
        url = f"https://localhost:{services.port}/?api_key={key}"  # NO_PROXY, which samerun inherits, names localhost
        return ["curl", "-sf", "-H", f"x-api-key: {key}", "-d", f"my key is {key}", url]

    key = "sk-test-0123456789abcdef"
    recorded = samerun("record", "-o", "out/run.cassette", "--", *agent(key))
    with zstandard.open(samerun.folder / "out" / "run.cassette") as file:
        stored = file.read().decode()
    assert (key in recorded.stdout, key in stored + recorded.stderr, "my key is" in stored) == (True, False, True)
    services.stop()
    assert samerun("replay", "out/run.cassette", "--", *agent("test")).returncode == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_agent_once_and_the_cassette_is_finished(samerun, send, number):
    process = samerun.start("record", "--", *python(CALL_THEN_WAIT))
    assert process.stdout.readline() == "ready\n"
    send(process.pid, number)
    assert (process.stdout.read(), process.wait()) == (f"signals [{number}]\n", 7)
    assert files.read(samerun.folder / "run.cassette", None).exit_code == 7


def test_ctrl_c_at_a_terminal_reaches_the_agent_once(samerun, services):
    keyboard, terminal = pty.openpty()
    at_terminal = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"
    command = python(at_terminal, SAMERUN, "record", "--", *python(CALL_THEN_WAIT))
    process = subprocess.Popen(command, stdin=terminal, cwd=samerun.folder, env=os.environ | services.environment)
    os.close(terminal)
    with open(keyboard, "r+b", buffering=0) as screen:
        assert b"ready" in screen.readline()
        screen.write(b"\x03")
        assert b"signals [2]" in screen.readline()
        assert process.wait() == 7


def test_after_sigkill_every_completed_call_can_be_read(samerun):
    process = samerun.start("record", "--", *python(CALL_THEN_WAIT))
    assert process.stdout.readline() == "ready\n"
    process.kill()
    assert process.stdout.read() == ""  # the agent went with it
    (unfinished,) = samerun.folder.glob("run.cassette.*")
    shown = samerun("show", unfinished, "--json")
    assert ('"complete": false' in shown.stdout, "tool.test/a" in shown.stdout, "unfinished" in shown.stderr) == (
        True,
    ) * 3


def test_an_agent_that_a_signal_ends_exits_as_in_a_shell(samerun):
    assert samerun("record", "--", "sh", "-c", "kill -TERM $$").returncode == 128 + signal.SIGTERM


def test_the_recorder_exits_with_the_agent_though_a_stream_is_open(samerun, services):
    services.routes["/"] = lambda handler: (handler.start(), handler.piece(b"data: 1\n\n"), handler.hold())
    agent = python(
        "import os, urllib.request as u; s = u.urlopen('https://a.test'); print(s.readline(), flush=1); os._exit(0)"
    )
    recorded, replayed = samerun("record", "--", *agent), samerun("replay", "run.cassette", "--", *agent)
    assert (recorded.returncode, replayed.returncode, replayed.stdout) == (0, 0, "b'data: 1\\n'\n")
    assert files.read(samerun.folder / "run.cassette", None).calls[0].end == "open"


def test_a_recording_with_no_calls_says_why_and_keeps_the_old_one(samerun):
    samerun.cassette("https://old.test/")
    done = samerun("record", "-o", "run.yaml", "--", "true")
    assert (done.returncode, "ignores HTTPS_PROXY" in done.stderr) == (0, True)
    assert "old.test" in (samerun.folder / "run.yaml").read_text()


def test_a_client_that_does_not_trust_the_certificate_is_named(samerun, services):
    done = samerun(
        "record", "--", "curl", "-s", "--cacert", services.trust.file, "--capath", "/none", "https://tool.test/"
    )
    assert "gave up on samerun's certificate for tool.test" in done.stderr


def test_with_the_disk_full_traffic_flows_and_the_loss_is_reported(samerun, services):
    services.routes["/big"] = lambda handler: handler.reply(os.urandom(600_000).hex().encode())
    urls = ["https://tool.test/a", "https://tool.test/big", "https://tool.test/b"]
    done = samerun(
        "record", "--", *fetch(*urls), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2)
    )
    assert (done.returncode, [line[:3] for line in done.stdout.splitlines()]) == (125, ["200"] * 3)
    assert "File too large, and 2 calls are lost" in done.stderr
    (unfinished,) = samerun.folder.glob("run.cassette*")
    assert len(files.read(unfinished, None).calls) == 1


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--", "no-such-program"], 127, "cannot run no-such-program: command not found"),
        (["--", "/dev/null"], 126, "cannot run /dev/null: Permission denied"),
        (["-o", "/dev/null/run.cassette", "--", "echo", "ran"], 125, "cannot write /dev/null/run.cassette"),
        (["-o", ".", "--", "echo", "ran"], 125, "not a regular file"),
        (["--config", "none.yaml", "--", "echo", "ran"], 125, "cannot read the configuration none.yaml"),
        (["--label", "x", "--", "echo", "ran"], 2, "KEY=VALUE"),
        ([], 2, "Missing argument"),
    ],
)
def test_bad_input_gets_one_message_and_its_exit_code_and_leaves_nothing(samerun, arguments, code, message):
    done = samerun("record", *arguments)
    assert (done.returncode, done.stdout, message in done.stderr) == (code, "", True)
    assert not list(samerun.folder.iterdir())


@pytest.mark.parametrize("where", [["-o", "kept/run.cassette"], ["--store", "kept"]])
def test_a_host_of_tier_none_keeps_a_run_from_being_stored_even_if_it_is_skipped(samerun, where):
    rules = "hosts: {letters.test: {tier: none, skip: true}}\nstore: {sample: 1}"
    (samerun.folder / "samerun.yaml").write_text(rules)
    assert samerun("record", *where, "--", *fetch("https://letters.test/", "https://model.test/")).returncode == 0
    assert not [path for path in (samerun.folder / "kept").rglob("*") if path.is_file()]


def test_a_service_whose_certificate_does_not_verify_is_named(samerun, services):
    host = f"localhost:{services.port}"
    done = samerun("record", "--", "curl", "-s", f"https://{host}/", env={"SSL_CERT_FILE": certifi.where()})
    assert f"the certificate of {host} did not verify" in done.stderr
