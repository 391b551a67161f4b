"""The library, built with the address and undefined-behaviour sanitizers, under a C program that calls its hooks."""

import itertools
import shutil
import subprocess
import time
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from samerun.agent import library
from samerun.agent.library import Plan, Wiring, build
from tests.harness.seals import needs_seal

SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1"]
OPTIONS = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}
NOBODY = Wiring(1, 2, "samerun-that-has-gone")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")
    probe = ["cc", *SANITIZED, "-xc", "-o", folder / "probe", "-"]
    if not shutil.which("cc") or subprocess.run(probe, input=b"int main(){}", capture_output=True).returncode:
        pytest.skip("there is no C compiler with the sanitizers")
    source = Path(__file__).with_name("driver.c")
    subprocess.run(["cc", *SANITIZED, "-O0", "-o", folder / "driver", source, "-pthread", "-lrt"], check=True)
    build.compile_to(folder / "libsamerun.so", SANITIZED)
    return folder


@pytest.fixture
def drive(built, monkeypatch):
    monkeypatch.setattr(library, "PATH", built / "libsamerun.so")

    def drive(part, plan, input=None):
        """`plan` may be the settings' own text."""
        restored = OPTIONS | {"RESTORED": "1"}
        settings = library.settings(plan, NOBODY, restored) if isinstance(plan, Plan) else {library.VARIABLE: plan}
        variables = restored | library.preloading({}) | settings
        done = subprocess.run([built / "driver", part], env=variables, input=input, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return drive


@pytest.mark.parametrize("days", [-400, 30_000])
def test_every_clock_is_moved_and_every_deadline_is_kept(drive, days):
    start = int(time.time()) + days * 86400
    readings = drive("clocks", Plan(clock_start=start)).split()
    assert [-1 <= int(one) - start < 30 for one in readings] == [True] * 5


def test_a_child_gets_the_library_however_it_is_started_and_however_large_its_lists_are(drive, built):
    drive("programs", Plan(True, 900_000_000, ("*/driver tool *",), (str(built / "driver"), "stub")))


@pytest.mark.parametrize("globs", [("a*b",), ("* b", "?"), ("a ?*", ""), ("*a*a*", "b  b"), ("**",)])
def test_a_glob_matches_the_words_joined_by_spaces(drive, globs):
    lines = ["".join(letters) for size in range(5) for letters in itertools.product("ab,", repeat=size)][::3]
    found = drive("globs", Plan(commands=globs, stub=(shutil.which("true"),)), "\n".join(lines) + "\n").split()
    assert found == [str(int(any(fnmatchcase(line.replace(",", " "), glob) for glob in globs))) for line in lines]


@pytest.mark.parametrize(
    "settings",
    [
        Plan(intercepts=True),
        "",
        "i",
        "\x1f\x1fi\x1ft-\x1fp\x1fv\x1fc\x1f?\x1f",
        f"i\x1ft{'9' * 50}\x1fr-{'9' * 50}\x1fs{'n' * 500}\x1f",
        "vA=b\x1fc*\x1fx\x1f" * 200,
        *["l" * size + "\x1f" for size in (16_366, 16_367, 100_000)],
    ],
    ids=itertools.count(),
)
def test_a_process_works_with_no_samerun_listening_whatever_its_settings_are(drive, settings):
    assert len(drive("local", settings)) == 10_000


@needs_seal
def test_threads_that_ignore_the_proxy_are_replayed(samerun, built):
    cassette = samerun.cassette(*["http://tool.test/a"] * 4, defaults=2)
    swap = f"LD_PRELOAD={built}/libsamerun.so exec {built}/driver fetch"
    # The shell has the usual library, which puts itself back after this one. The first of the two does the work.
    done = samerun("replay", cassette, "--", "sh", "-c", swap, env=OPTIONS)
    assert done.returncode == 0, done.stderr
