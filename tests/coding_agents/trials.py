"""Makes every check of checks.py on the real agents, many times over, and prints the counts.

    python -m tests.coding_agents.trials [replays|learning|subagents]... [--agent NAME]... [--times 20]

It exits 1 if a check failed, and then keeps that trial's folder. Run it both as root and as an ordinary user.
"""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import click

from tests.coding_agents import checks
from tests.coding_agents.desk import MODELS

_SCENARIOS = ("plain", "noisy_results", "long_output", "slow_command")
_ONLY_FOR = {"long_output": "claude", "slow_command": "codex"}


class Trials:
    def __init__(self, agents, scenarios, times):
        self._agents, self._scenarios, self._times = agents, scenarios, times
        self.failures = 0

    def replays(self):
        for agent in self._agents:
            with self._desk(agent, "plain") as desk:
                for place in checks.PLACES:
                    held = [self._holds(checks.replays, desk, place) for _ in range(self._times)]
                    self._count(f"{place}: replays and changes no file", held)
                for change in ("word", "model"):
                    self._count(f"another {change} diverges", [self._holds(checks.diverges, desk, change)])

    def learning(self):
        for scenario in self._scenarios:
            for agent in self._agents:
                if agent.startswith(_ONLY_FOR.get(scenario, "")):
                    with self._desk(agent, scenario) as desk:
                        self._learn(desk, scenario)

    def subagents(self):
        """Records afresh each time, since one recording replays nearly always and the next nearly never."""
        for scenario in ("subagents", "slow_subagents"):
            matches = {(): [], ("--pace",): []}
            for _ in range(self._times):
                with self._desk("claude", scenario) as desk:
                    for options, matched in matches.items():
                        matched.append(checks.subagents_match(desk, *options))
            for options, matched in matches.items():
                self._count(" ".join(["replay", *options, "matches"]), matched)

    def _learn(self, desk, scenario):
        config = checks.learns(desk)
        print(f"  one learn gives {checks.lines_of_rules(config)} lines", flush=True)
        rules = ("--config", config)
        held = [self._holds(checks.replays, desk, checks.PLACES[0], *rules) for _ in range(self._times)]
        self._count("replays under them", held)
        for change in ("word", "tool result", "tool list") if scenario == "plain" else ("tool result",):
            self._count(f"another {change} diverges", [self._holds(checks.diverges, desk, change, *rules)])
        if scenario == "plain":
            refused = self._holds(checks.learns_nothing_of_an_edited_prompt, desk)
            self._count("an edited prompt gets no rule", [refused])

    @contextmanager
    def _desk(self, agent, scenario):
        folder, failures = Path(tempfile.mkdtemp(prefix="trial-")), self.failures
        print(f"{agent}, {scenario}, as user {os.getuid()}", flush=True)
        desk = checks.recorded(folder, agent, scenario)
        try:
            yield desk
        except AssertionError as error:
            self._fail(error)
        if self.failures == failures:
            shutil.rmtree(folder)
        else:
            print(f"  kept {folder}", flush=True)

    def _holds(self, check, *arguments):
        try:
            check(*arguments)
        except AssertionError as error:
            self._fail(error)
            return False
        return True

    def _fail(self, error):
        self.failures += 1
        print(f"FAILED: {error}", file=sys.stderr, flush=True)

    def _count(self, what, held):
        print(f"  {what}: {sum(held)} of {len(held)}", flush=True)


_TRIALS = {"replays": Trials.replays, "learning": Trials.learning, "subagents": Trials.subagents}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(_TRIALS)))
@click.option(
    "--agent", "agents", multiple=True, type=click.Choice(list(MODELS)), default=["claude", "codex", "gemini"]
)
@click.option("--scenario", "scenarios", multiple=True, type=click.Choice(_SCENARIOS), default=_SCENARIOS)
@click.option("--times", type=click.IntRange(1), default=20)
def main(names, agents, scenarios, times):
    trials = Trials(agents, scenarios, times)
    for name in names or _TRIALS:
        _TRIALS[name](trials)
    sys.exit(1 if trials.failures else 0)


if __name__ == "__main__":
    main()
