"""The `samerun` command. Each subcommand is the function of its own name in the module of that name.

Start-up is most of a short replay, so only the module that is asked for is loaded, and it imports its work, the
`run` of that name in `commands`, once its options are read.
"""

import atexit
import io
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from samerun.platforms import why_unsupported
from samerun.reports import command_lines
from samerun.reports.terminal import say, show, warn
from samerun_addons.engine.patches import leave_out_unused
from samerun_cassettes.errors import SamerunError, reason

COMMANDS = (
    "record",
    "replay",
    "show",
    "doctor",
    "test",
    "compare",
    "bisect",
    "drift",
    "fork",
    "diff",
    "learn",
    "lint",
    "convert",
    "shape",
    "serve",
    "attach",
    "ls",
    "gc",
    "keep",
)
_UNLISTED = ("pytest-proxy",)  # for samerun's own use


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f"samerun.cli.{name}"), name) if cmd_name in (*COMMANDS, *_UNLISTED) else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            command_lines.remember(ctx, command, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SamerunError as error:
            say(str(error), "red")
            if error.suggests:
                name, file, *options = error.suggests
                show((command_lines.line(name, command_lines.as_argument(file), *options), "bold"), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="samerun")
def samerun() -> None:
    """Record an unmodified agent's HTTP traffic, and replay exactly that run offline.

    \b
    Example:
      samerun record -o run.cassette -- python agent.py
      samerun replay run.cassette -- python agent.py
    """


def main() -> None:
    if why := why_unsupported():
        say(why, "red")
        sys.exit(SamerunError.exit_code)
    exit_code = SamerunError.exit_code  # Python's own for a crash, 1, would pass for the agent's
    # The first to be registered runs last. It saves the interpreter the unloading of every module.
    atexit.register(lambda: os._exit(exit_code))
    leave_out_unused()
    warnings.showwarning = lambda message, *_, **__: warn([str(message)])
    warnings.filterwarnings("ignore", "Possible (nested )?set", FutureWarning)  # from `re`, and it names no pattern
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # recorded text may not fit the terminal's encoding
    try:
        try:
            samerun(prog_name="samerun")
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except SystemExit as ended:  # click's only way back
        exit_code = int(ended.code or 0)
    except Exception as error:
        with suppress(OSError):
            if not isinstance(error, OSError):
                sys.excepthook(type(error), error, error.__traceback__)
            elif not isinstance(error, BrokenPipeError):
                say(f"cannot go on: {f'{error.filename}: ' if error.filename else ''}{reason(error)}", "red")
        os._exit(exit_code)  # a usual exit would wait for every thread
    sys.exit(exit_code)
