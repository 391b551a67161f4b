"""The manual says what the product does: its sessions are run, its other commands parsed, and its links followed."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest
import yaml

from samerun.cli import samerun as cli
from samerun_cassettes import config
from samerun_cassettes.formats import editable
from tests.docs import reference
from tests.harness.commands import free_ports

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def session(page):
    """Each command in the page's console blocks, and the lines that it is shown to print."""
    steps = "".join(blocks(page, "console")).replace("\\\n", "")
    return [(command, shown) for command, *shown in map(str.splitlines, re.split(r"(?m)^\$ ", steps)[1:])]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if session(page)], ids=lambda page: page.name)
def test_a_session_prints_what_the_page_shows(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    port = str(free_ports(1)[0])
    steps = [
        (command.replace("8123", port), [line.replace("8123", port) for line in shown])
        for command, shown in session(page)
    ]
    script = "set -e\n" + "".join(f"exec >step-{number} 2>&1\n{command}\n" for number, (command, _) in enumerate(steps))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash", "-c", script], cwd=tmp_path, env=os.environ | {"PATH": path}, start_new_session=True
    ) as shell:
        try:
            status = shell.wait(400)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    for number, (command, shown) in enumerate(steps):
        printed = (tmp_path / f"step-{number}").read_text()
        assert status == 0 or (tmp_path / f"step-{number + 1}").exists(), f"{command}\n{printed}"
        for line in shown:
            assert re.search(".*".join(map(re.escape, line.split("…"))), printed), f"{command}\n{printed}"


def parse(words):
    command, context = cli, click.Context(cli)
    while isinstance(command, click.Group):
        command, words = command.get_command(context, words[0]), words[1:]
    command.make_context(command.name, words)


def samerun_lines(text):
    lines = re.findall(r"(?m)^\s*(?:\$ )?(?:\w+=\S+ )*samerun ([a-z].*?)(?: [|&>].*)?$", text.replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in lines]


@each_page
def test_every_other_command_that_a_page_shows_is_valid(page):
    for words in samerun_lines("".join(blocks(page, "sh"))):
        parse(words)


@pytest.mark.parametrize("context", list(reference.commands()), ids=lambda context: context.command_path)
def test_every_help_has_a_valid_example(context):
    examples = samerun_lines(context.command.help.partition("Example")[2])
    assert examples
    for words in examples:
        parse(words)


@each_page
def test_every_configuration_and_cassette_that_a_page_shows_loads(page):
    for tree in map(yaml.safe_load, blocks(page, "yaml")):
        if "samerun" in tree:
            assert editable.read(tree).calls
        elif tree.keys() & {"hosts", "secrets", "shape", "store"}:
            assert config.parse(tree)


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.docs.reference"


def test_shell_completion_offers_commands(samerun):
    asked = {"_SAMERUN_COMPLETE": "bash_complete", "COMP_WORDS": "samerun rep", "COMP_CWORD": "1"}
    assert samerun(env=asked).stdout.split() == ["plain,replay"]
