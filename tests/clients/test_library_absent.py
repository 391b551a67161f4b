"""samerun with its library missing, unsupported, or at a path that LD_PRELOAD cannot hold."""

import shutil
import subprocess
import sys

import pytest

from samerun.agent import library
from tests.harness.commands import fetch, python

MAIN = """
import os, pathlib, socket, sys
{change}
from samerun.cli import main
main()
"""
MOVED = "from samerun.agent import library; library.PATH = pathlib.Path({!r})"
NOT_LINUX = """
for module, names in (
    (os, "pidfd_open memfd_create unshare setns O_PATH eventfd pipe2 sched_getaffinity"),
    (socket, "AF_NETLINK SO_PEERCRED SO_PASSCRED SOCK_CLOEXEC SOCK_NONBLOCK SO_DOMAIN MSG_CMSG_CLOEXEC TCP_INFO"),
):
    for name in names.split():
        vars(module).pop(name, None)
from samerun.agent import library
library.is_supported = lambda: False
"""


def record(samerun, change, agent):
    command = python(MAIN.format(change=change), "record", "--", *agent)
    done = subprocess.run(command, cwd=samerun.folder, capture_output=True, text=True, timeout=120)
    assert "recorded 1 call" in done.stderr
    return [line for line in done.stderr.splitlines() if "warning" in line]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the library")
def test_with_no_library_samerun_records_and_says_once_what_is_off(samerun, services):
    (warning,) = record(samerun, MOVED.format("missing.so"), fetch(f"http://127.0.0.1:{services.port}/"))
    assert "no C compiler" in warning


def test_another_platform_hears_nothing_of_the_library(samerun, services):
    assert record(samerun, NOT_LINUX, fetch(f"http://127.0.0.1:{services.port}/")) == []


def test_a_library_whose_path_has_a_space_and_a_colon_works(samerun, services):
    if why := library.why_absent():
        pytest.skip(why)
    (folder := samerun.folder / "my tools:1").mkdir()
    moved = shutil.copy(library.PATH, folder)
    code = "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1]); c.request('GET', '/'); c.getresponse()"
    agent = ["env", "-i", *python(code, f"localhost:{services.port}")]
    assert record(samerun, MOVED.format(str(moved)), agent) == []
