"""`samerun shape`."""

from pathlib import Path

from samerun.commands.outputs import refuse_same_file
from samerun.reports import terminal
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.shape import shaped
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted


def run(source: Path, target: Path, config: Config, identity: Path | None) -> None:
    cassette = sources.read(str(source), config, identity)
    if cassette.run.tier == "full":
        refuse_same_file(source, target, "OUT", "it is the same file as IN, whose content a shape cannot give back")
    terminal.warn(cassette.caveats)
    files.write(target, shaped(cassette, config), config)
    terminal.say(f"wrote the shape of {counted(len(cassette.calls), 'call')} to {target}")
