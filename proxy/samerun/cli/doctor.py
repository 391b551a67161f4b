from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.option("--no-seal", is_flag=True, help="Do without a network namespace: what misses the proxy goes live.")
@options.intercept
@options.config
@options.command
def doctor(no_seal: bool, intercept: bool | None, config_file: Path | None, command: tuple[str, ...]) -> None:
    """Find out why a command's traffic does not arrive.

    Runs it once as `record` would, but sealed, and answers every request with a 599. Exits 0 if traffic arrived and
    nothing is wrong, and otherwise 99, with what to set.

    \b
    Example:
      samerun doctor -- python agent.py
    """
    from samerun.commands import doctor

    raise SystemExit(doctor.run(command, options.load_config(config_file), seal=not no_seal, intercept=intercept))
