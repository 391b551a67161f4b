"""What `test`, `compare` and `drift` have in common on the command line."""

from typing import TYPE_CHECKING, Any

import click

from samerun.cli import options, service

if TYPE_CHECKING:
    from samerun.session.suite import SuiteOptions


class PathsThenCommand(click.Command):
    """Passes what follows `--` as `command`: click cannot tell two lists of arguments apart."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = tuple(args[split + 1 :])
        return rest


def require(command: tuple[str, ...]) -> None:
    if not command:
        raise click.UsageError("Missing the agent's command, which follows --.")


timeout = click.option(
    "--timeout",
    type=options.Seconds(),
    default=300,
    show_default=True,
    help="Kill a run after this; 0 is never.",
)
shared = options.together(
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1, 256),
        metavar="N",
        help="Runs at once.  [default: the cores, or 1 if runs share a port or --before]",
    ),
    timeout,
    click.option(
        "--preload", multiple=True, metavar="MODULE", help="Import this once, and fork a Python agent for each run."
    ),
    options.grace,
    options.seal,
    options.intercept,
    options.workspace,
    options.clock,
    service.options,
    options.report,
    options.identity,
    options.config,
)


show_values = click.option("--show-values", is_flag=True, help="Also print recorded values and the agent's output.")


def options_from(given: dict[str, Any]) -> "SuiteOptions":
    """Takes the shared options out of `given`."""
    from samerun.session.suite import SuiteOptions

    given["settings"] = service.settings_from(given)
    return SuiteOptions(**{name: given.pop(name) for name in SuiteOptions._fields})
