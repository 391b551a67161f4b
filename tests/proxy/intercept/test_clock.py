"""A replay's agent has the recording's time, zone and hash seed."""

import shutil
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from msgspec.structs import replace

from samerun.agent import environment, library
from samerun.agent.launch import RunError
from samerun.session import clock, reach
from samerun.session.settings import Settings
from samerun_addons.tls import authority, certificates
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Cassette, Outcome, Parent, Process, Request, Run
from samerun_cassettes.shape.runs import shaped
from tests.harness.commands import python

# In Tokyo it is the next day already.
THEN = (datetime.now(UTC) - timedelta(days=400)).replace(hour=20, minute=0, second=0, microsecond=0)
TIME, START, DAY = f"{THEN:%Y-%m-%dT%H:%M:%SZ}", int(THEN.timestamp()), f"{THEN + timedelta(days=1):%Y-%m-%d}"

# Each agent logs in again if its token has expired, waits in several ways, and then sends the date.
PYTHON = """
import datetime, time, urllib.request
def get(url): return urllib.request.urlopen(url).read().decode()
if int(get("https://login.test/token")) < time.time(): get("https://login.test/token")
get(f"https://model.test/{datetime.date.today()}")
"""
WAITS = """
import asyncio, multiprocessing, queue, select, socket, threading, time, grpc
silent = socket.create_server(("127.0.0.1", 0))
channel = grpc.insecure_channel(f"127.0.0.1:{silent.getsockname()[1]}", [("grpc.enable_http_proxy", 0)])
forking = multiprocessing.get_context("fork")
for wait in (
    time.sleep, threading.Event().wait, forking.Event().wait, lambda t: forking.Semaphore(0).acquire(timeout=t),
    lambda t: forking.Queue().get(timeout=t), lambda t: asyncio.run(asyncio.sleep(t)),
    lambda t: select.select([], [], [], t), lambda t: channel.unary_unary("/a/b")(b"", timeout=t),
):
    began, wall = time.monotonic(), time.time()
    try: wait(0.05)
    except queue.Empty: pass
    except grpc.RpcError as error: assert error.code() == grpc.StatusCode.DEADLINE_EXCEEDED, error
    assert time.monotonic() - began > 0.045 < time.time() - wall, wait
"""
NODE = """
const get = async url => (await fetch(url)).text();
(async () => {
  if (await get("https://login.test/token") < Date.now() / 1000) await get("https://login.test/token");
  const began = Date.now();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
  await new Promise(done => setTimeout(done, 50));
  if (Date.now() - began < 95) process.exit(1);
  await get("https://model.test/" + new Date().toLocaleDateString("sv"));
})();
"""
JAVA = """
import java.net.URI;
import java.net.http.*;
import java.util.concurrent.locks.LockSupport;
class Agent {
  static String get(String url) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(url)).build();
    return HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body();
  }
  public static void main(String[] arguments) throws Exception {
    long expiry = Long.parseLong(get("https://login.test/token")), began = System.currentTimeMillis();
    if (expiry < began / 1000) get("https://login.test/token");
    Thread.sleep(50);
    LockSupport.parkNanos(1);
    LockSupport.parkUntil(System.currentTimeMillis() + 50);
    if (System.currentTimeMillis() - began < 95) System.exit(1);
    get("https://model.test/" + java.time.LocalDate.now());
  }
}
"""


@pytest.fixture
def incident(samerun):
    login = {"request": {"url": "https://login.test/token"}, "response": {"body": str(START + 3600)}}
    calls = (login, f"https://model.test/{DAY}")
    return samerun.cassette(*calls, defaults=2, time=TIME, process={"zone": "Asia/Tokyo"})


@pytest.fixture
def old_authority(tmp_path, monkeypatch):
    """One that is valid only from two days ago."""
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "_VALID_FROM", datetime.now(UTC) - timedelta(days=2))
        public = authority.ensure(tmp_path / "cache" / "samerun")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return public


def test_an_agent_with_the_date_and_an_expired_token_replays_400_days_later(samerun, incident, old_authority):
    done = samerun("replay", incident, "--", *python(PYTHON + WAITS))
    assert done.returncode == 0, done.stderr
    done = samerun("test", incident, "--preload=ssl", "--no-intercept", "--", *python(PYTHON))
    assert done.returncode == 0, done.stdout + done.stderr
    assert samerun("replay", incident, "--clock=real", "--", *python(PYTHON)).returncode == 99


@pytest.mark.agents
@pytest.mark.parametrize(
    ("program", "file", "source"), [("node", "a.js", NODE), ("java", "Agent.java", JAVA)], ids=["node", "java"]
)
def test_so_does_one_in_another_language(samerun, incident, program, file, source):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    (samerun.folder / file).write_text(source)
    done = samerun("replay", incident, "--", program, file)
    assert done.returncode == 0, done.stderr


def test_a_fork_keeps_the_time_that_its_agent_saw_and_a_live_401_names_the_real_clock(samerun, services, incident):
    services.routes[f"/{DAY}"] = lambda handler: handler.reply(status=401)
    agent = python(PYTHON)
    done = samerun("fork", incident, "--at=2", "-o", "fork.cassette", "--", *agent)
    assert "model.test answered a live call with 401" in done.stderr
    assert "--clock real" in done.stderr
    run = files.read(samerun.folder / "fork.cassette", None).run
    assert (run.time, run.process.zone) == (TIME, "Asia/Tokyo")
    done = samerun("test", "fork.cassette", "--", *agent)
    assert done.returncode == 0, done.stdout + done.stderr
    done = samerun("drift", incident, "--", *agent)
    assert "--clock real" in done.stdout + done.stderr


@pytest.mark.parametrize("target", [["-o", "runs/run.cassette"], ["--store=runs", "--sample=1"]])
def test_a_recording_keeps_its_zone_and_the_order_of_its_sets(samerun, target):
    url = "'http://tool.test/' + time.strftime('%z') + ''.join(set('abcdefghijklmnop'))"
    agent = python(f"import time, urllib.request; urllib.request.urlopen({url})")
    (samerun.folder / "runs").mkdir()
    samerun("record", *target, "--", *agent, env={"TZ": "America/Lima", "PYTHONHASHSEED": ""})
    done = samerun("test", "runs", "--preload=ssl", "--", *agent, env={"TZ": "UTC", "PYTHONHASHSEED": "7"})
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_authority_that_was_handed_out_stays_and_signs_for_any_date(old_authority):
    before = old_authority.read_bytes()
    twin = environment.user_certificate()
    assert (old_authority.read_bytes(), environment.user_certificate()) == (before, twin)
    leaf = certificates.Signer(old_authority.parent).certificate(["tool.test"])
    old, new = (x509.load_pem_x509_certificate(one.read_bytes()) for one in (old_authority, twin))
    for one in (old, new):
        leaf.verify_directly_issued_by(one)
    for one in (leaf, new):
        assert one.not_valid_before_utc.year < 1986 and one.not_valid_after_utc.year > 2998


def test_a_new_authority_needs_no_twin(tmp_path):
    assert authority.for_any_date(authority.ensure(tmp_path)) == tmp_path / "ca.pem"


def turns(at):
    turn = Call(Request("GET", "http://service.test/", (), b""), None)
    return Outcome(ingress=replace(turn, at=at), earlier=(turn,))


@pytest.mark.parametrize(
    ("run", "outcome", "asked", "start"),
    [
        (Run(time=TIME, defaults=2), None, None, START),
        (Run(time=TIME, defaults=2), None, "real", None),
        (Run(time=TIME), None, None, None),
        (Run(time=TIME), None, "recorded", START),
        (Run(defaults=2), None, None, None),
        (Run(time="0001-01-01T00:00:00Z", defaults=2), None, None, None),
        (Run(time=TIME, defaults=2), turns(600), None, START - 600),
        (Run(time=TIME, defaults=2), turns(1e300), None, None),
        (Run(time=TIME, defaults=2, parent=Parent("a", 1)), turns(600), None, START),
    ],
)
def test_the_clock_starts_at_the_first_turn_unless_it_is_real(run, outcome, asked, start):
    assert clock.wanted_start(Cassette(run, (), outcome), Settings(clock=asked)) == start


def test_the_recorded_clock_is_refused_for_a_cassette_with_no_time():
    with pytest.raises(RunError, match="needs a cassette with a `time`"):
        clock.wanted_start(Cassette(Run(), ()), Settings(clock="recorded"))


def test_the_time_in_a_queue_does_not_count(monkeypatch):
    plan = reach.for_replay(Cassette(Run(time=TIME, defaults=2), ()), Settings(), Config())
    monkeypatch.setattr(time, "time", lambda: START + 1000.5)
    assert "\x1ft-1000\x1f" in library.settings(plan, library.Wiring(1), {})[library.VARIABLE]


def test_the_zone_is_read_from_the_variable_a_link_or_a_copy(tmp_path, monkeypatch):
    tokyo, covered = tmp_path / "zoneinfo/Asia/Tokyo", tmp_path / "zoneinfo/Etc/UTC"
    for file in (tokyo, covered, tmp_path / "copy"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"TZif2\0\nJST-9\n")
    (tmp_path / "link").symlink_to(tokyo)
    rule = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0/3"
    zones = {"": "UTC", ":Etc/GMT+5": "Etc/GMT+5", rule: rule, "../x": "", f"{tmp_path}/none": "UTC"}
    zones |= {f":{tmp_path}/link": "Asia/Tokyo", f"{tmp_path}/copy": "JST-9", str(covered): "JST-9"}
    for given, zone in zones.items():
        monkeypatch.setenv("TZ", given)
        assert clock.local_zone() == zone
    monkeypatch.delenv("TZ")
    monkeypatch.setattr(clock, "SYSTEM_ZONE", tmp_path / "link")
    assert clock.local_zone() == "Asia/Tokyo"


@pytest.mark.parametrize(
    "process", [Process("/dev/stdin"), Process("a/../b"), Process("a\0"), Process("", "4294967296")]
)
def test_what_is_no_zone_or_seed_reaches_neither_an_agent_nor_a_shape(process):
    with pytest.raises(RunError, match="the cassette's process"):
        clock.variables(process)
    assert shaped(Cassette(Run(process=process), ()), Config()).run.process == Process()


def test_a_shape_keeps_the_zone_and_the_seed():
    process = Process("Asia/Tokyo", "1")
    assert shaped(Cassette(Run(process=process), ()), Config()).run.process == process
