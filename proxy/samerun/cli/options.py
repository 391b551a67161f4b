"""Options that several commands share."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from samerun_cassettes.config import Config
    from samerun_cassettes.routes import Route

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it reports the fault, with exit code 125

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


class Seconds(click.FloatRange):
    name = "seconds"

    def __init__(self) -> None:
        super().__init__(min=0, max=1e9)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail("it is not a number", param, ctx) if math.isnan(number) else number

    def _describe_range(self) -> str:
        return ""


def _in_known_format(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (".cassette", ".yaml", ".yml", ".har"):
        raise click.BadParameter("the name must end in .cassette, .yaml or .har", param_hint="OUT")
    return path


def pairs(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if not value.partition("=")[0] or "=" not in value:
            raise click.BadParameter(f"write {value!r} as {param.metavar}")
    return dict(value.encode(errors="replace").decode().split("=", 1) for value in values)


def routes(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> "tuple[Route, ...]":
    if not values:
        return ()
    from samerun_cassettes.routes import Route

    for value in values:
        if len(value.split()) != 2 or "://" in value:
            raise click.BadParameter(f"write {value!r} like 'POST ocr.test/read'")
    return tuple(Route(method.upper(), glob) for method, glob in map(str.split, values))


def _rate(ctx: click.Context, param: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    with suppress(ValueError):
        rate = float(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
        if 0 <= rate <= 1:
            return rate
    raise click.BadParameter(f"write {value!r} as a share from 0 to 1, such as 0.01")


def load_config(config_file: Path | None, **given: Any) -> "Config":
    """The configuration. `given` has keys of its `store`, each of which the command line may have set."""
    from msgspec.structs import replace

    from samerun_cassettes.config import load

    loaded = load(config_file)
    return replace(loaded, store=replace(loaded.store, **{key: one for key, one in given.items() if one is not None}))


sample = click.option(
    "--sample", metavar="RATE", callback=_rate, help="The share kept of runs that did not fail.  [default: 0.01]"
)
tier = click.option("--tier", type=click.Choice(["full", "shape", "none"]), help="What is stored.  [default: full]")
spool = click.option(
    "--spool", type=PATH, metavar="DIR", help="Where runs wait for the store.  [default: in the user's cache]"
)
target = click.argument("target", metavar="OUT", type=PATH, callback=_in_known_format)
config = click.option(
    "--config", "config_file", type=PATH, metavar="FILE", help="The configuration.  [default: ./samerun.yaml, if any]"
)
identity = click.option(
    "--identity",
    type=PATH,
    metavar="FILE",
    envvar="SAMERUN_IDENTITY",
    help="The age key for encrypted cassettes.  [default: $SAMERUN_IDENTITY]",
)
report = click.option("--report", type=PATH, metavar="FILE", help="Write JSON, or a page if the name ends in .html.")
command = click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
labels = click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", callback=pairs, help="A label, which {KEY} stands for."
)
grace = click.option(
    "--grace",
    type=Seconds(),
    default=5.0,
    show_default=True,
    help="How long to wait for a call that should come first.",
)
pace = click.option("--pace", is_flag=True, help="Answer at the recorded speed.")
allow_unused = click.option("--allow-unused", is_flag=True, help="Accept an agent that ends before the recording does.")
seal = click.option(
    "--seal/--no-seal", default=None, help="Require, or do without, a network namespace.  [default: seal if allowed]"
)
clock = click.option(
    "--clock",
    type=click.Choice(["recorded", "real"]),
    help="The agent's time and zone.  [default: recorded, or real with `defaults: 1`]",
)
intercept = click.option(
    "--intercept/--no-intercept",
    default=None,
    help="Require, or do without, the library that brings every client to the proxy.  [default: use it]",
)
workspace = together(
    click.option(
        "--workspace",
        type=click.Path(path_type=Path, exists=True, file_okay=False),
        metavar="DIR",
        help="The checkout that has the commit of the run's workspace.  [default: the working folder]",
    ),
    click.option("--mount/--no-mount", default=True, help="Show the workspace at its recorded path, or use a copy."),
)
keep_workspace = click.option(
    "--keep-workspace", type=PATH, metavar="DIR", help="Copy the workspace here as the agent left it."
)
departures = together(
    click.option(
        "--live", multiple=True, metavar="HOST", help="Forward a miss on this host (a glob) to the real service."
    ),
    click.option(
        "--stub",
        "stubs",
        multiple=True,
        metavar="'METHOD HOST/PATH'",
        callback=routes,
        help="Answer a miss here (globs) as a rule or the recording does, and send nothing.",
    ),
)
