"""Keeps a command from writing over what it reads."""

from pathlib import Path

import click


def refuse_same_file(source: Path, target: Path, option: str, why: str) -> None:
    if source.exists() and target.exists() and target.samefile(source):
        raise click.BadParameter(why, param_hint=option)
