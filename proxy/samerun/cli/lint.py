from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH)
@options.identity
@options.config
def lint(files: tuple[Path, ...], identity: Path | None, config_file: Path | None) -> None:
    """Find credentials, and values that will break a replay.

    Given two recordings of one input, prints the rules that make them match. Exits 99 on a finding.

    \b
    Example:
      samerun lint one.cassette two.cassette
    """
    from samerun.reports import terminal
    from samerun_cassettes import config
    from samerun_cassettes.lint.review import review

    result = review(files, config.load(config_file), identity)
    for note in result.notes:
        terminal.say(note)
    for line in result.lines():
        terminal.show(line)
    if result.rules:
        terminal.show(f"\n# If these values do not matter, add this to samerun.yaml:\n{result.rules}")
    terminal.say(result.verdict, "red" if result.findings else "green")
    raise SystemExit(99 if result.findings else 0)
