from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="The cassette.  [default: run.cassette]")
@click.option("--store", metavar="STORE", help="A folder or an s3:// URL, which keeps the run if its policy says so.")
@options.sample
@options.tier
@options.spool
@options.labels
@options.intercept
@click.option(
    "--workspace", type=options.PATH, metavar="DIR", help="Store what this folder holds, for a replay to see."
)
@options.config
@options.command
def record(
    output: Path | None,
    store: str | None,
    sample: float | None,
    tier: str | None,
    spool: Path | None,
    labels: dict[str, str],
    intercept: bool | None,
    workspace: Path | None,
    config_file: Path | None,
    command: tuple[str, ...],
) -> None:
    """Run a command, and record its traffic.

    \b
    Example:
      samerun record -o incident.cassette --label claim=CLM-1 -- python agent.py {claim}
    """
    if store is None:
        if (sample, tier, spool) != (None, None, None):
            raise click.UsageError("--sample, --tier and --spool need --store")
        from samerun.commands import record

        raise SystemExit(
            record.run(
                output or Path("run.cassette"), labels, command, options.load_config(config_file), intercept, workspace
            )
        )
    if output:
        raise click.UsageError("give only one of -o and --store")
    from samerun.commands import record_store

    config = options.load_config(config_file, sample=sample, tier=tier)
    raise SystemExit(record_store.run(store, labels, command, config, spool, intercept, workspace))
