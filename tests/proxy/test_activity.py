import os
import subprocess
import sys

import pytest

from samerun.session.activity import Activity
from tests.harness.commands import until

# A thread of a grandchild spins from the first line of its input to the second.
AGENT = """
import sys, threading
def spin():
    while not over:
        pass
over = False
print(flush=True), input()
threading.Thread(target=spin).start()
print(flush=True), input()
over = True
input()
"""


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="there is no /proc that lists children")
def test_an_agent_is_busy_while_any_thread_of_any_of_its_processes_can_run():
    command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", AGENT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as agent:
        activity = Activity(agent.pid)
        agent.stdout.readline()
        until(lambda: not activity.is_busy())
        agent.stdin.write(b"\n"), agent.stdout.readline()
        assert all(activity.is_busy() for _ in range(20))
        agent.stdin.write(b"\n")
        until(lambda: not activity.is_busy())
        agent.stdin.write(b"\n")
    assert not activity.is_busy()
