"""The entry point, which tests that call click directly never pass through."""

import subprocess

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
