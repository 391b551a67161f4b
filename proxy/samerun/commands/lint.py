"""`samerun lint`."""

from collections.abc import Sequence
from pathlib import Path

from samerun.reports import command_lines, terminal
from samerun.reports.result import FINDING
from samerun_cassettes.config import Config
from samerun_cassettes.lint.review import review


def run(files: Sequence[Path], config: Config, identity: Path | None) -> int:
    result = review(files, config, identity)
    for note in result.notes:
        terminal.say(note)
    for line in result.lines():
        terminal.show(line)
    for path in result.to_convert:
        ending = ".clean" + (path.suffix if path.suffix in (".yaml", ".yml", ".har") else ".cassette")
        terminal.say(f"for a copy of {path} without them, run: {command_lines.to_convert(str(path), ending)}")
    if result.rules:
        terminal.show(f"\n# If these values do not matter, add this to {command_lines.config_file()}:\n{result.rules}")
    terminal.say(result.verdict, "red" if result.findings else "green")
    return FINDING if result.findings else 0
