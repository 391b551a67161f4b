"""`samerun convert`."""

from pathlib import Path

from samerun.reports import terminal
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted


def run(source: Path, target: Path, config: Config, identity: Path | None) -> None:
    cassette = sources.read(str(source), config, identity)
    terminal.warn(cassette.caveats)
    files.write(target, cassette, config)
    terminal.say(f"wrote {counted(len(cassette.calls), 'call')} to {target}")
