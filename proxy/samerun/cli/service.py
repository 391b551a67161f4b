"""The options for replaying a service, which `replay`, `test`, `compare`, `drift` and `fork` share."""

import re
from typing import TYPE_CHECKING, Any

import click

from samerun.cli.options import Seconds, together

if TYPE_CHECKING:
    from samerun.session.settings import Settings


MOST_PORTS = 32
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:([\t -~\xa0-\xff]*)", re.ASCII)


def _headers(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    headers = []
    for value in values:
        if not (found := _HEADER.fullmatch(value.strip())):
            raise click.BadParameter("write it as 'NAME: VALUE', on one line of Latin-1")
        headers.append((found[1], found[2].strip()))
    return tuple(headers)


options = together(
    click.option(
        "--trigger", metavar="URL", help="The command is a service at this URL: send it the ingress requests."
    ),
    click.option(
        "--trigger-header",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        callback=_headers,
        help="Set a header of those requests, such as a credential.",
    ),
    click.option(
        "--answer-timeout",
        type=Seconds(),
        help="Fail an answer that takes longer; 0 is never.  [default: 120 more than recorded]",
    ),
    click.option(
        "--allow-port",
        "allowed_ports",
        multiple=True,
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="Let the sealed agent reach this port on this machine's loopback.",
    ),
    click.option("--before", metavar="COMMAND", help="Run this in a shell, outside the seal, before each replay."),
)


def settings_from(given: dict[str, Any]) -> "Settings":
    """Takes these options out of `given`, and every other that is named like a setting."""
    from samerun.agent import seal
    from samerun.session.settings import Settings, Trigger

    url, headers, timeout = given.pop("trigger"), given.pop("headers"), given.pop("answer_timeout")
    if url is None and (headers or timeout is not None):
        raise click.UsageError(f"{'--trigger-header' if headers else '--answer-timeout'} needs --trigger")
    trigger = None if url is None else Trigger.parse(url, headers, timeout)
    ports = tuple(sorted(set(given.pop("allowed_ports"))))
    if len(ports) > MOST_PORTS:
        raise click.UsageError(f"--allow-port takes at most {MOST_PORTS} ports")
    for port in {seal.PORT, seal.REDIRECT_PORT}.intersection(ports):
        raise click.UsageError(f"--allow-port cannot be {port}, which is the proxy's port inside the seal")
    if trigger and trigger.port in ports:
        raise click.UsageError(f"--allow-port cannot be {trigger.port}, where --trigger says that the service listens")
    named = {name: given.pop(name) for name in Settings._fields if name in given}
    return Settings(trigger=trigger, allowed_ports=ports, **named)
