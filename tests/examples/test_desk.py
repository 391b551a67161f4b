"""The desk's story with eight sessions, under OpenTelemetry and with no ids. The stand-ins are gone before any test."""

import json
import re
from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest

from examples.desk import load, postgres, story
from examples.desk.deployment import AGENTS, EXAMPLE, Deployment, free_port
from examples.desk.standins import shop
from samerun_cassettes.config import Config
from samerun_cassettes.store import sources

pytestmark = [
    pytest.mark.agents,
    pytest.mark.slow,
    pytest.mark.skipif(
        not (AGENTS / "opentelemetry-instrument").exists(),
        reason="the desk's requirements are not installed: run scripts/setup-agents",
    ),
]

PAYLOAD = re.compile(r"chat-\d{4}\b|ORD-\d+|CASE-[0-9A-F]{10}|\bre_[0-9a-f]{16}")
PRELOAD = [
    f"--preload={module}"
    for module in ("aiohttp", "anthropic", "fastapi", "langgraph.graph", "mcp", "psycopg", "uvicorn")
]


def record(folder, *, instrumented, database):
    """Checks that each bad run is kept and found by a label, and that no identity check is stored."""
    desk = Deployment(folder, instrumented=instrumented, database=database)
    sessions = load.plan(8, identity_checks=instrumented)
    # With no ids, an identity check keeps every run that it overlaps out of the store, so these come afterwards.
    later = [load.Session(f"chat-200{number}", [(f"ORD-200{number}0", load.VERIFY)]) for number in range(2)]
    bad = {session.bug: session for session in sessions if session.bug}
    short_refund = load.short_refund()
    with desk.recording(sessions, later, [short_refund]) as (recorder, gateway):
        load.complain(short_refund, recorder, load.TOO_LITTLE)
        load.complain(bad["wrong-answer"], recorder)
        for session in sessions + later:
            if session.turns[-1][1] == load.VERIFY:
                httpx.post(f"{recorder}/runs/{session.run}/end", json={"failed": True}).raise_for_status()
    assert [session.seen for session in sessions] == [session.bug for session in sessions]
    assert {bug: len(session.turns) for bug, session in bad.items()} == {"500": 2, "stream-error": 1, "wrong-answer": 2}
    paths = {bug: story.find(desk, session) for bug, session in bad.items()}
    assert all(paths.values()), paths
    (complaint,) = json.loads(desk.samerun("ls", "runs", "--label=complaint=refund-never-came", "--json").stdout)
    assert (complaint["run"], complaint["outcome"]) == (bad["wrong-answer"].run, "failed")
    assert bool(complaint["inexact"]) == (not instrumented)

    assert "identity.test" in [host for host, _ in gateway.calls]
    stored = "".join(map(contents, folder.glob("runs/*/*.cassette")))
    assert "payments.test" in stored
    assert not re.search(r"identity\.test|PASSPORT-", stored)
    return SimpleNamespace(desk=desk, bad=bad, paths=paths, short_refund=short_refund)


def contents(path):
    cassette = sources.read(str(path), Config(), None)
    return repr((cassette.run, cassette.outcome, list(cassette.calls)))


def strangers(path, session):
    """The ids in a cassette that the session's customer neither sent nor was told."""
    found = set(PAYLOAD.findall(contents(path)))
    assert session.order in found
    own = " ".join(answer.request.content.decode() + answer.text for answer in session.answers)
    return found - set(PAYLOAD.findall(own))


def replay(desk, path, *options):
    done = desk.samerun("replay", path, *desk.trigger, *options, "--", *desk.command())
    assert done.returncode == 0, done.stderr


def test_the_service_knows_nothing_of_samerun():
    assert "samerun" not in (EXAMPLE / "desk.py").read_text().lower()


def test_under_opentelemetry_each_bad_run_replays_and_holds_only_its_own_session(tmp_path):
    kept = record(tmp_path, instrumented=True, database=None)
    for bug, path in kept.paths.items():
        assert not strangers(tmp_path / path, kept.bad[bug])
    assert "APPROVAL-" in contents(tmp_path / kept.paths["wrong-answer"])
    (tmp_path / "released/policy_server.py").unlink()
    replay(kept.desk, kept.paths["wrong-answer"])
    # `opentelemetry-instrument` starts a new interpreter, so only the plain service can be preloaded.
    plain = kept.desk.command()[1:]
    done = kept.desk.samerun("test", *kept.paths.values(), *kept.desk.trigger, *PRELOAD, "--jobs=1", "--", *plain)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def with_no_ids(tmp_path_factory):
    """On Postgres, if that is installed."""
    with postgres.serving(free_port()) if postgres.programs() else nullcontext() as database:
        yield record(tmp_path_factory.mktemp("desk"), instrumented=False, database=database)


def test_with_no_ids_a_bad_run_is_written_again_without_the_other_sessions(with_no_ids):
    desk, path, session = with_no_ids.desk, with_no_ids.paths["wrong-answer"], with_no_ids.bad["wrong-answer"]
    assert strangers(desk.folder / path, session)
    replay(desk, path, "-o", "own.cassette")
    assert not strangers(desk.folder / "own.cassette", session)
    replay(desk, "own.cassette")


@pytest.mark.parametrize(("version", "code", "verdict"), [("fix", 0, "fixed"), ("idle", 99, "still-failing")])
def test_with_no_ids_compare_tells_the_fix_from_a_patch_that_does_nothing(with_no_ids, version, code, verdict):
    options = ["--repeat=1", r"--expect=(?s)\A(?!.*We have refunded).", *PRELOAD]
    done = with_no_ids.desk.samerun(*story.comparison(with_no_ids.desk, with_no_ids.paths.values(), version, *options))
    assert done.returncode == code, done.stdout + done.stderr
    assert story.verdicts(with_no_ids.desk) == [verdict] * 3


def test_a_fix_that_changes_a_refunds_amount_is_proved_and_nobody_is_paid(with_no_ids, capsys):
    assert story.prove_a_new_amount(with_no_ids.desk, with_no_ids.short_refund, "--repeat=1", *PRELOAD)
    refunded = int(re.search(r"refunded (\S+) EUR", with_no_ids.short_refund.answers[-1].text)[1].replace(".", ""))
    printed = capsys.readouterr().out
    assert str(refunded + shop.DELIVERY) in printed and "not a strict replay" in printed
