"""The entry point, which tests that call click directly never pass through."""

import subprocess

import pytest

from tests.harness.commands import python

_EVERY_COMMAND_LOADED = """
from samerun import cli
for name in cli.COMMANDS:
    __import__(f"samerun.cli.{name}")
cli.main()
"""


def test_no_subcommand_hides_a_name_that_the_entry_point_needs(tmp_path):
    command = python(_EVERY_COMMAND_LOADED, "gc", tmp_path, "--spool", tmp_path / "spool")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_that_cannot_be_written_is_one_message(samerun, options):
    with open("/dev/full", "w") as full:
        done = samerun("show", samerun.cassette("https://tool.test/"), *options, stdout=full)
    assert (done.returncode, done.stderr) == (125, "samerun: cannot go on: No space left on device\n")


def test_a_fault_in_samerun_does_not_exit_as_an_agent_would():
    command = python("from samerun import cli; cli.samerun = None; cli.main()")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "TypeError" in done.stderr) == (125, True)


@pytest.mark.parametrize("setting", ["secrets: {patterns: ['%s']}", "hosts: {tool.test: {mask: ['%s']}}"])
@pytest.mark.parametrize(("pattern", "warnings"), [("id-[[:digit:]]+", 1), ("id-[a[:digit:]]+", 1), ("id[[(]1", 0)])
def test_a_pattern_written_for_grep_gets_one_warning_that_says_so(samerun, tmp_path, setting, pattern, warnings):
    (tmp_path / "rules.yaml").write_text(setting % pattern)
    done = samerun("show", samerun.cassette("https://tool.test/"), "--json", "--config", tmp_path / "rules.yaml")
    assert (done.returncode, len(done.stderr.splitlines())) == (0, warnings)
    assert done.stderr.count(f"samerun: warning: the pattern {pattern!r} has [:digit:], which Python") == warnings
