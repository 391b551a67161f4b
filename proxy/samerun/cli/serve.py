import re
from pathlib import Path
from typing import Any

import click

from samerun.cli import options


def _address(ctx: click.Context, param: click.Parameter, value: str) -> tuple[str, int]:
    host, _, port = value.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter(f"write {value!r} as HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _ingresses(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> list[tuple[str | None, int, str]]:
    ingresses = []
    for value in values:
        found = re.fullmatch(
            r"(?:([^=]+):)?(\d{1,5})=(https?://(?:[\w.-]+|\[[\da-f:]+\])(?::(\d{1,5}))?)/?", value, re.A
        )
        if not found or max(int(found[2]), int(found[4] or 0)) > 65535:
            raise click.BadParameter(f"write {value!r} as PORT=URL with no path, such as 8000=http://127.0.0.1:9000")
        ingresses.append((found[1] and found[1].strip("[]"), int(found[2]), found[3]))
    return ingresses


def _sources(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    from samerun_cassettes.config import header_named

    for value in values:
        if value not in ("header", "proxy-user", "traceparent") and not header_named(value):
            raise click.BadParameter(f"{value!r} is not one of header, header:NAME, proxy-user and traceparent")
    return values or ("header", "proxy-user")


_run_by = click.option(
    "--run-by",
    multiple=True,
    metavar="header[:NAME]|proxy-user|traceparent",
    callback=_sources,
    help="Where a call carries its run id, in order.  [default: header, proxy-user]",
)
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
@click.option("--store", required=True, metavar="STORE", help="A folder, or a URL like s3://bucket/prefix.")
@_listen
@_ca_dir
@_open
@options.sample
@options.tier
@_run_by
@click.option(
    "--ingress",
    multiple=True,
    metavar="[HOST:]PORT=URL",
    callback=_ingresses,
    help="Stand before the service at URL: each request to PORT is a run.",
)
@click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", callback=options.pairs, help="A label for every run."
)
@options.spool
@click.option(
    "--spool-size",
    type=click.IntRange(min=1),
    default=2048,
    show_default=True,
    metavar="MIB",
    help="The most that the spool holds.",
)
@click.option(
    "--drain",
    type=options.Seconds(),
    default=10.0,
    show_default=True,
    help="How long open calls may take after SIGTERM.",
)
@options.config
def record(
    listen: tuple[str, int],
    ca_dir: Path | None,
    is_open: bool,
    sample: float | None,
    tier: str | None,
    config_file: Path | None,
    **settings: Any,
) -> None:
    """Record many runs at once. Keeps every run that failed, and a sample of the rest.

    \b
    Example:
      samerun serve record --store runs --listen 127.0.0.1:8080 --ca-dir ca
    """
    from samerun.commands import serve_record, serving

    endpoint = serving.Endpoint(listen, ca_dir, is_open)
    config = options.load_config(config_file, sample=sample, tier=tier)
    raise SystemExit(serve_record.run(endpoint, config, serve_record.RecorderOptions(**settings)))


@serve.command()
@click.argument("source", metavar="FILE|STORE")
@_listen
@_ca_dir
@_open
@options.report
@options.allow_unused
@options.pace
@options.grace
@_run_by
@options.identity
@options.config
def replay(
    source: str,
    listen: tuple[str, int],
    ca_dir: Path | None,
    is_open: bool,
    report: Path | None,
    run_by: tuple[str, ...],
    identity: Path | None,
    config_file: Path | None,
    **settings: Any,
) -> None:
    """Replay a cassette, or each run of a store by its id, until SIGTERM or Ctrl-C. Exits 99 if a run diverged.

    \b
    Example:
      samerun serve replay incident.cassette --listen 127.0.0.1:8080 --ca-dir ca --report verdict.json
    """
    from samerun.commands import serve_replay, serving
    from samerun.session.settings import Settings

    endpoint, config = serving.Endpoint(listen, ca_dir, is_open), options.load_config(config_file)
    raise SystemExit(serve_replay.run(source, endpoint, config, Settings(**settings), report, identity, run_by))
