"""`samerun lint`."""

from collections.abc import Sequence
from pathlib import Path

from samerun.reports import terminal
from samerun.reports.result import FINDING
from samerun_cassettes.config import Config
from samerun_cassettes.lint.review import review


def run(files: Sequence[Path], config: Config, identity: Path | None) -> int:
    result = review(files, config, identity)
    for note in result.notes:
        terminal.say(note)
    for line in result.lines():
        terminal.show(line)
    if result.rules:
        terminal.show(f"\n# If these values do not matter, add this to samerun.yaml:\n{result.rules}")
    terminal.say(result.verdict, "red" if result.findings else "green")
    return FINDING if result.findings else 0
