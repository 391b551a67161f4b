"""What the scripted model does. A scenario is a function of the conversation so far, and gives the next turn."""

import random
import re
import time
from collections import namedtuple

# `said` is all that the agent has told the model, and `results` is the text of each tool result, in order.
Conversation = namedtuple("Conversation", "said results")
# A turn is a list of these, or the model's last words. Each API spells an action as one of its agent's tools.
Action = namedtuple("Action", "kind arguments")

TASK = "Fix the failing check"
# A tool's result in each scenario has this number, so that the environment can change it.
_COUNT = "${COUNT:-1}"
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "check.sh": f"grep -q 'a + b' calc.py && echo check passed || {{ echo {_COUNT} check failed; exit 1; }}\n",
    "notes.txt": "Nobody needs this file.\n",
    "test_calc.py": (
        "import os, unittest\n\nclass Sum(unittest.TestCase):\n    def test_sum(self):\n"
        "        print(os.environ.get('COUNT', 1), 'sum checked')\n"
    ),
}


def read(path):
    return Action("read", (str(path),))


def shell(command):
    return Action("shell", (command,))


def _in_turn(conversation, *actions):
    done = len(conversation.results)
    return [actions[done]] if done < len(actions) else "All done."


def plain(conversation, folder):
    """The last command deletes a file too."""
    edit = Action("edit", (str(folder / "calc.py"), "    return a - b", "    return a + b"))
    again = shell("rm notes.txt && sh check.sh")
    return _in_turn(conversation, read(folder / "calc.py"), shell("sh check.sh"), edit, again)


def long_output(conversation, folder):
    """Claude Code saves the output under a random path, which the model then reads."""
    if len(conversation.results) == 1:
        saved = re.search(r"saved to: (\S+)", conversation.results[0])[1]
        return [shell(f"tail -n 1 {saved}")]
    return "All done." if conversation.results else [shell(f"seq {_COUNT} 20000")]


def slow_command(conversation, folder):
    """Codex gives a command that is still running a random number, which the model then polls."""
    if not conversation.results:
        return [Action("start", (f"sleep 2; echo finished {_COUNT}",))]
    running = re.search(r"session ID (\d+)", conversation.results[-1])
    return [Action("poll", (int(running[1]),))] if running else "All done."


def noisy_results(conversation, folder):
    """`ls -l` of a new file, a process id and a test's duration."""
    listed = shell("echo built > out.txt && ls -l && ls -l --full-time out.txt")
    tested = shell("python3 -B -m unittest 2>&1")  # Codex would join two pipes in any order, which no rule covers
    return _in_turn(conversation, listed, shell('echo "server started, pid $$"'), tested)


def subagents(conversation, folder):
    """Three at once, of which each reads one file."""
    if TASK not in conversation.said:
        name = re.search(r"Summarise the file (\S+) briefly", conversation.said)[1]
        return f"I have read {name}." if conversation.results else [read(folder / name)]
    if conversation.results:
        return "All done."
    return [Action("delegate", (f"Summarise the file {name} briefly",)) for name in list(FILES)[:3]]


def slow_subagents(conversation, folder):
    """The same with a model that takes its time, so that the subagents seldom end together."""
    time.sleep(random.uniform(0.5, 3))
    return subagents(conversation, folder)


SCENARIOS = {one.__name__: one for one in (plain, long_output, slow_command, noisy_results, subagents, slow_subagents)}
