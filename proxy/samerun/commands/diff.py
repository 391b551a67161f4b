"""Two runs side by side, as `samerun diff` prints them."""

from pathlib import Path

from samerun.reports import terminal
from samerun.reports.result import FINDING, MOST_SHOWN
from samerun.reports.result_text import difference_lines
from samerun_cassettes import run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.matching.header_notes import HeaderNotes
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted


def run(old: Path, new: Path, config: Config, identity: Path | None) -> int:
    return show(sources.read(str(old), config, identity), sources.read(str(new), config, identity), config=config)


def show(old: Cassette, new: Cassette, *, config: Config) -> int:
    """Gives the exit code."""
    terminal.warn(dict.fromkeys(old.caveats + new.caveats))
    steps, headers = [], HeaderNotes(config, old.run)
    for step in run_diff.between_runs(old, new, config, headers):
        steps.append(step.step)
        for side, found in (("request", step.request), ("answer", step.answer)):
            if found:
                terminal.show((f"step {step.step}, {step.host}", "bold"), (f"  {side}", "dim"))
            for difference in found[:MOST_SHOWN]:
                for line in difference_lines(difference):
                    terminal.show(*line)
            if len(found) > MOST_SHOWN:
                terminal.show((f"  and {len(found) - MOST_SHOWN} more", "dim"))
    terminal.warn(headers.notes)
    ends_differ = len({old.exit_code, new.exit_code} - {None}) > 1
    if ends_differ:
        terminal.show(("outcome", "bold"), f"\n  the exit code was {old.exit_code}, is now {new.exit_code}")
    if steps:
        terminal.show(f"The runs differ at {counted(len(steps), 'step')}, first at step {steps[0]}.")
    else:
        terminal.show("The runs have the same calls.")
    return FINDING if steps or ends_differ else 0
