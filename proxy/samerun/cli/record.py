from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="The cassette.  [default: run.cassette]")
@options.labels
@options.config
@options.command
def record(output: Path | None, labels: dict[str, str], config_file: Path | None, command: tuple[str, ...]) -> None:
    """Run a command, and record its traffic.

    \b
    Example:
      samerun record -o incident.cassette --label claim=CLM-1 -- python agent.py {claim}
    """
    from samerun.runs import record
    from samerun_cassettes import config

    raise SystemExit(record.to_file(output or Path("run.cassette"), labels, command, config.load(config_file)))
