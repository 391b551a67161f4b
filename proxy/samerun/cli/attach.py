from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.option(
    "--proxy",
    required=True,
    metavar="URL",
    envvar="SAMERUN_PROXY",
    help="The proxy, as http://[RUN:TOKEN@]HOST:PORT. Or set SAMERUN_PROXY.",
)
@click.option(
    "--ca", required=True, type=options.PATH, metavar="FILE", envvar="SAMERUN_CA", help="Its ca.pem. Or set SAMERUN_CA."
)
@click.option("--proxy-only", is_flag=True, help="Fail a call that the proxy cannot take, as a replay must.")
@click.option(
    "--loopback/--no-loopback",
    default=None,
    help="Whether calls to loopback go to the proxy.  [default: if it is on loopback, or with --proxy-only]",
)
@options.intercept
@options.config
@options.command
def attach(
    proxy: str,
    ca: Path,
    proxy_only: bool,
    loopback: bool | None,
    intercept: bool | None,
    config_file: Path | None,
    command: tuple[str, ...],
) -> None:
    """Run a command with its traffic sent to a `samerun serve`.

    While the proxy is down, calls go straight to their services, unrecorded. The exit code is the command's.

    \b
    Example:
      samerun attach --proxy http://127.0.0.1:8080 --ca ca/ca.pem -- uvicorn app:app
    """
    from samerun.commands import attach
    from samerun.intercept.remote import Remote

    remote = Remote.at(proxy, is_only_way=proxy_only, takes_loopback=loopback)
    raise SystemExit(attach.run(remote, ca, command, options.load_config(config_file), intercept))
