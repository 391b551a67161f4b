"""`samerun gc`."""

from pathlib import Path

from samerun.reports import terminal
from samerun.spool import directory as spools
from samerun_cassettes.config import Config
from samerun_cassettes.store.opening import store_at
from samerun_cassettes.words import counted


def run(location: str, spool: Path | None, config: Config) -> None:
    store = store_at(location)
    if spooled := spools.collect(spools.home_of(store, spool), config):
        terminal.say(f"deleted {counted(spooled, 'file')} from the spool")
    tiers = [entry.tier for entry in store.collect(config)]
    terminal.say(f"deleted {tiers.count('full')} full and {tiers.count('shape')} shape cassettes from {location}")
