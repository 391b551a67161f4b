"""A user's pytest suite, in a process of its own."""

import os
import subprocess
import sys
from collections import namedtuple
from textwrap import dedent
from xml.etree import ElementTree

Ran = namedtuple("Ran", "output failures")  # for each test, its list of (kind, text)


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(dedent(text))


def pytest_process(folder, *arguments, env=None, python=sys.executable):
    """Only samerun's plugin and, with -n, xdist are loaded. The output has standard error in it."""
    write(folder, "pytest.ini", "[pytest]\n")
    plugins = ["-p", "samerun", *(["-p", "xdist"] if any(one.startswith("-n") for one in arguments) else [])]
    return subprocess.run(
        [python, "-m", "pytest", *plugins, *arguments],
        cwd=folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


def run_pytest(folder, services, *arguments, env=None, **options):
    env = services.environment | {"PORT": str(services.port)} | (env or {})
    done = pytest_process(folder, "--junitxml=junit.xml", *arguments, env=env, **options)
    assert done.returncode in (0, 1), done.stdout
    failures = {}
    for case in ElementTree.parse(folder / "junit.xml").iter("testcase"):
        failures.setdefault(case.get("name"), []).extend((child.tag, child.text or "") for child in case)
    assert failures, done.stdout
    return Ran(done.stdout, failures)


def all_passed(ran):
    return not any(ran.failures.values())
