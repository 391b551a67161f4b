"""From load to proof. Every claim is checked, and the exit code is 1 if one does not hold."""

import argparse
import json
import re
import shlex
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from . import load, postgres
from .deployment import Deployment, free_port

# Nothing in a wrong answer's status or events shows that it is wrong, so its proof says what a right one holds.
EXPECTED = {"wrong-answer": ["--expect", "was declined"]}
VERDICTS = {"fix": "fixed", "idle": "still-failing"}


def find(desk, session):
    """The cassette of a session's last turn, by its label. None if there is not exactly one."""
    listed = desk.samerun("ls", "runs", "--outcome=failed", f"--label=order={session.order}", "--json")
    listed.check_returncode()
    runs = json.loads(listed.stdout)
    return runs[0]["path"] if len(runs) == 1 else None


def comparison(desk, cassettes, version, *options):
    arms = ["--baseline", shlex.join(desk.command()), "--candidate", shlex.join(desk.command(version))]
    return ["compare", *cassettes, *desk.trigger, *arms, *options, "--jobs=1", "--report=report.json"]


def verdicts(desk):
    """Those of the last comparison."""
    report = desk.folder / "report.json"
    cassettes = json.loads(report.read_text())["cassettes"]
    report.unlink()
    return [cassette["verdict"] for cassette in cassettes]


def show(desk, *arguments):
    print(f"$ samerun {shlex.join(arguments)}")
    done = desk.samerun(*arguments)
    # The frames of the service's tracebacks would fill the screen.
    print(re.sub(r"(?m)^(Traceback .*\n)(?:  .*\n)+", r"\1  ...\n", done.stdout + done.stderr))
    return done


def record(desk, sessions, short_refund):
    print(f"1. {len(sessions)} sessions at once go through `samerun serve record --ingress`.\n")
    with desk.recording(sessions, [short_refund]) as (recorder, _):
        load.complain(short_refund, recorder, load.TOO_LITTLE)
        for session in sessions:
            if session.seen == "wrong-answer":
                load.complain(session, recorder)
    bad = [session for session in sessions if session.seen]
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(session.seen for session in bad).items())
    print(f"{len(bad)} went wrong, {sum(len(session.turns) > 1 for session in bad)} on a second turn: {kinds}.")
    print("Each wrong answer was reported afterwards, with POST /runs/ID/end.")
    print("The service, the recorder and every stand-in are now stopped.\n")
    return all(session.seen == session.bug for session in sessions)


def look_up(desk, bad):
    print("2. Each is found by a label.\n")
    show(desk, "ls", "runs", "--label", f"order={bad[0].order}")
    show(desk, "ls", "runs", "--label", f"complaint={load.COMPLAINT['complaint']}")
    found = [(session, path) for session in bad if (path := find(desk, session))]
    print(f"Found {len(found)} of {len(bad)}.\n")
    return found


def replay(desk, found):
    print("3. Each fails again as it did, offline.\n")
    matched = 0
    for number, (session, path) in enumerate(found):
        arguments = ["replay", path, *desk.trigger, "--", *desk.command()]
        done = show(desk, *arguments) if number == 0 else desk.samerun(*arguments)
        print(f"{session.order}  {session.bug:12}  turn {len(session.turns)}  exit {done.returncode}")
        if done.returncode == 0:
            matched += 1
        else:
            print(done.stderr)
    print(f"\nReplayed {matched} of {len(found)}.\n")
    return matched == len(found)


def prove(desk, found):
    print("4. fix.patch fixes each bug, and idle.patch does not.\n")
    longest_last = sorted(found, key=lambda pair: len(pair[0].turns))
    results = []
    for bug, path in {session.bug: path for session, path in longest_last}.items():
        for version, verdict in VERDICTS.items():
            done = show(desk, *comparison(desk, [path], version, "--repeat=3", *EXPECTED.get(bug, [])))
            results.append(done.returncode in (0, 99) and verdicts(desk) == [verdict])
    print(f"{sum(results)} of {len(results)} verdicts are as they should be.\n")
    return all(results)


def prove_a_new_amount(desk, session, *options):
    print("5. delivery.patch changes a prompt and a refund's amount. The model is asked again, and nobody is paid.\n")
    options = ["--live=provider.test", "--stub=POST payments.test/refunds", "--expect=with delivery", *options]
    with desk.services() as gateway:
        done = show(desk, *comparison(desk, [find(desk, session)], "delivery", *options))
    reached = sorted({host for host, _ in gateway.calls})
    print(f"The stand-ins that got a request: {', '.join(reached)}.\n")
    return done.returncode == 98 and verdicts(desk) == ["fixed"] and reached == ["provider.test"]


def tell(folder, count, instrumented):
    with postgres.serving(free_port()) if postgres.programs() else nullcontext() as database:
        print("Conversations are in Postgres." if database else "There is no Postgres, so conversations are in memory.")
        print("The service runs under OpenTelemetry.\n" if instrumented else "The service passes no id on.\n")
        desk = Deployment(folder, instrumented=instrumented, database=database)
        # A `tier: none` call with no id may be any run's, so no run that it overlaps would be stored.
        sessions = load.plan(count, identity_checks=instrumented)
        bad = [session for session in sessions if session.bug]
        short_refund = load.short_refund()
        went_as_planned = record(desk, sessions, short_refund)
        found = look_up(desk, bad)
        proofs = [replay(desk, found), prove(desk, found), prove_a_new_amount(desk, short_refund, "--repeat=3")]
        return went_as_planned and len(found) == len(bad) and all(proofs)


def main():
    parser = argparse.ArgumentParser(prog="examples/desk/story", description=__doc__)
    parser.add_argument("--sessions", type=int, default=200, metavar="N", help="how many at once; 200 by default")
    parser.add_argument("--no-ids", action="store_true", help="run the service without OpenTelemetry")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder, in which to leave the store and logs")
    options = parser.parse_args()
    if not 3 <= options.sessions <= 400:
        parser.error("--sessions is from 3 to 400")
    if options.keep:
        try:
            options.keep.mkdir(parents=True)
        except OSError as error:
            parser.error(f"--keep needs a new folder: {error}")
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory(prefix="desk-") as folder:
        holds = tell(Path(folder).resolve(), options.sessions, not options.no_ids)
    print("Everything held." if holds else "Something above did not hold.")
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
