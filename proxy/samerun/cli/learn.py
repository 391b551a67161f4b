from pathlib import Path
from typing import Any

import click

from samerun.cli import options, service, suites


@click.command(cls=suites.PathsThenCommand)
@click.argument("paths", nargs=-1, required=True, metavar="CASSETTE... -- COMMAND...")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Write the configuration here, not print it.")
@suites.timeout
@options.allow_unused
@options.pace
@options.grace
@options.seal
@options.intercept
@options.workspace
@options.clock
@service.options
@options.identity
@options.config
def learn(
    paths: tuple[str, ...],
    command: tuple[str, ...],
    output: Path | None,
    timeout: float,
    identity: Path | None,
    config_file: Path | None,
    **given: Any,
) -> None:
    """Find the rules that make an unchanged agent replay, offline.

    Prints the whole configuration. Exits 99 if the agent has really changed, which gets no rule.

    \b
    Example:
      samerun learn run.cassette -o samerun.yaml -- python agent.py
    """
    suites.require(command)
    from samerun.commands import learn
    from samerun.session.suite import SuiteOptions

    suite = SuiteOptions(1, timeout, (), identity, service.settings_from(given))
    raise SystemExit(learn.run(paths, command, options.load_config(config_file), suite, config_file, output))
