"""Writes the options in docs/commands.md from the commands' own help: python -m tests.docs.reference"""

from pathlib import Path

import click

from samerun.cli import samerun

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
MARK = "<!-- What follows is generated from --help. -->\n"


def commands(command=samerun, name="samerun", parent=None):
    """The context of every command, subcommands included."""
    context = click.Context(command, parent, name, terminal_width=110, max_content_width=110)
    yield context
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from commands(command.get_command(context, inner), inner, context)


def page():
    leaves = [context for context in commands() if not isinstance(context.command, click.Group)]
    sections = [f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```\n" for context in leaves]
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
