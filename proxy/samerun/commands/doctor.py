"""`samerun doctor`: runs the agent once, and prints what is wrong."""

import shlex
from collections.abc import Sequence

from samerun.agent import environment
from samerun.doctor import advice
from samerun.doctor.examine import examine
from samerun.doctor.runtimes import runtime_of
from samerun.reports import command_lines, terminal
from samerun.session import reach
from samerun_cassettes.config import Config
from samerun_cassettes.words import counted


def run(command: Sequence[str], config: Config, *, seal: bool, intercept: bool | None) -> int:
    library = reach.for_recording(intercept)
    if not seal and library:
        terminal.warn(["not sealed: what is not HTTP goes live, as does a static program that ignores the proxy"])
    elif not seal:
        terminal.warn(["not sealed: a client that ignores the proxy goes live, and is seen only if it is Python's"])
    seen = examine(command, config, library, seal=seal)

    from samerun.reports.result import FINDING  # not before the agent has started

    found = advice.problems(seen, runtime_of(command), shlex.quote(str(environment.user_certificate())))
    for host, requests in seen.arrived.items():
        terminal.say(f"arrived: {host} ({counted(requests, 'request')})")
    for problem in found:
        terminal.say(problem.what, "red")
        for remedy in problem.remedies:
            words, *pasted = command_lines.with_config_file(remedy).split("\n")
            terminal.show(("  remedy: ", "dim"), words, err=True)
            for line in pasted:
                terminal.show((f"    {line}", "bold"), err=True)
    if not found:
        terminal.say("the agent's traffic arrives, as far as it got: every answer was the doctor's 599", "green")
    return FINDING if found else 0
