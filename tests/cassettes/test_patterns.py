"""Masks and secrets' patterns give the same results whatever has become of `re`'s private modules."""

import re
import subprocess
import sys

import pytest

from samerun_cassettes.syntax import patterns

TEXT = f"{'a' * 50} bob@tool.test on 2026-03-04, {'1' * 50}b"
MASKS = [r"\w+@\w+\.test", r"\d{4}-\d\d-\d\d", r"\d+a|\d+b"]
CHANGES = {
    "missing": "del re._parser; sys.modules['re._parser'] = None",
    "a name is gone": "del private.POSSESSIVE_REPEAT",
    "a function takes other arguments": "private.SubPattern = lambda: None",
    "a name means something else": "private.ASSERT = private.ASSERT_NOT; private.MAX_REPEAT = private.MIN_REPEAT",
    "a pattern is parsed otherwise": "private.parse = lambda text, parse=private.parse: parse(text + 'x')",
}
# `re` itself goes on with the real module, which it has already imported.
SCRIPT = """
import re, sys, types
private = re._parser = types.SimpleNamespace(**vars(re._parser))
{change}
from samerun_cassettes.syntax import patterns
for mask in sys.argv[2:]:
    print(patterns.compiled(mask).replace(sys.argv[1], "#"))
"""


@pytest.mark.parametrize("change", CHANGES)
def test_patterns_match_as_re_does_without_its_private_parser(change):
    command = [sys.executable, "-c", SCRIPT.format(change=CHANGES[change]), TEXT, *MASKS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (done.stdout.splitlines(), done.stderr) == ([re.sub(mask, "#", TEXT) for mask in MASKS], "")


@pytest.mark.parametrize("mask", [*MASKS, *patterns._PROBES])
def test_this_python_has_the_shortcuts(mask):
    assert patterns.Pattern(mask)._alternatives
