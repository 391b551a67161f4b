from pathlib import Path
from typing import Any

import click

from samerun.cli import options


def _address(ctx: click.Context, param: click.Parameter, value: str) -> tuple[str, int]:
    host, _, port = value.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter(f"write {value!r} as HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


_listen = click.option(
    "--listen",
    default="127.0.0.1:8080",
    show_default=True,
    metavar="HOST:PORT",
    callback=_address,
    help="Where to listen.",
)
_ca_dir = click.option(
    "--ca-dir",
    type=options.PATH,
    metavar="DIR",
    help="Holds ca.pem, which clients trust.  [default: in the user's cache]",
)
_open = click.option("--open", "is_open", is_flag=True, help="Listen beyond loopback with no SAMERUN_TOKEN.")


@click.group()
def serve() -> None:
    """Run a long-lived proxy, for agents that are started elsewhere.

    \b
    Example:
      samerun serve replay incident.cassette --ca-dir ca
    """


@serve.command()
@click.argument("source", metavar="FILE")
@_listen
@_ca_dir
@_open
@options.report
@options.allow_unused
@options.pace
@options.grace
@options.config
def replay(
    source: str,
    listen: tuple[str, int],
    ca_dir: Path | None,
    is_open: bool,
    report: Path | None,
    config_file: Path | None,
    **settings: Any,
) -> None:
    """Replay a cassette until SIGTERM or Ctrl-C. Exits 99 if the run diverged.

    \b
    Example:
      samerun serve replay incident.cassette --listen 127.0.0.1:8080 --ca-dir ca --report verdict.json
    """
    from samerun.runs import replay, serve_replay, serving
    from samerun_cassettes import config

    place = serving.Place(listen, ca_dir, is_open)
    raise SystemExit(serve_replay.serve(source, place, config.load(config_file), replay.Settings(**settings), report))
