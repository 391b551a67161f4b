"""A checkout, a scratch home and a scripted provider, at which a real coding agent is recorded and replayed.

To try one by hand, in a network namespace whose loopback is up:

    python -m tests.coding_agents.desk claude plain /tmp/trial
    /tmp/trial/in-checkout samerun replay ../run.cassette -- /tmp/trial/agent

The agents are the keys of `MODELS`, and the scenarios are in scenarios.py. Only `claude` has `long_output` and
subagents, and only `codex` and `codex-sse` have `slow_command`.
The first command records /tmp/trial/run.cassette. `in-checkout` runs any command in that run's folder and environment.
To see an agent without its built-in rules, pass `--config` a file that says `coding_agents: false`.
"""

import json
import os
import shlex
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from tests.coding_agents.provider import Provider
from tests.coding_agents.scenarios import FILES, SCENARIOS, TASK
from tests.harness.commands import SAMERUN
from tests.harness.services import Services, Trust

INSTALLED = Path(__file__).parents[2] / ".venv-coding"
_PROGRAMS = INSTALLED / "node_modules/.bin"
_GIT = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.test")

# Each agent's usual model, and another.
MODELS = {
    "claude": ("claude-sonnet-4-6", "claude-opus-4-6"),
    "codex": ("gpt-5.5", "gpt-5.4"),
    "codex-sse": ("gpt-5.5", "gpt-5.4"),
    "gemini": ("gemini-2.5-pro", "gemini-2.5-flash"),
}


def _command(agent, task, model, url):
    if agent == "claude":
        return ["claude", "-p", task, "--model", model, "--allowedTools", "Read,Edit,Bash,Agent"]
    if agent == "gemini":
        return ["gemini", "-p", task, "--model", model, "--yolo", "--skip-trust"]
    provider = f'{{name="test", base_url="{url}/v1", env_key="CODEX_API_KEY", wire_api="responses"}}'
    over_sse = ["-c", f"model_providers.test={provider}", "-c", "model_provider=test"]
    way = over_sse if agent == "codex-sse" else ["-c", f'openai_base_url="{url}/v1"']
    return ["codex", "exec", *way, "--model", model, "--sandbox", "danger-full-access", task]


class Desk:
    def __init__(self, folder, agent):
        self.folder, self.agent = folder, agent
        # Claude Code sends more to the host that it takes for Anthropic's. The scripted provider answers for any name.
        self.url = "https://api.anthropic.com" if agent == "claude" else "https://provider.test"
        self.checkout, self.cassette = folder / "project", folder / "run.cassette"
        self.home = self.new_home("home")
        (self.home / ".gitconfig").write_text("[user]\nname = Test\n")
        self.checkout.mkdir()
        for name, text in FILES.items():
            (self.checkout / name).write_text(text)
        for words in (("init", "-qb", "main"), ("add", "."), ("commit", "-qm", "Start")):
            subprocess.run([*_GIT, *words], cwd=self.checkout, check=True)

    def new_home(self, name, **gemini_settings):
        settings = self.folder / name / ".gemini/settings.json"
        settings.parent.mkdir(parents=True)
        settings.write_text(json.dumps({"security": {"auth": {"selectedType": "gemini-api-key"}}, **gemini_settings}))
        return self.folder / name

    def clone(self, name):
        subprocess.run(["git", "clone", "-q", self.checkout, self.folder / name], check=True)
        return self.folder / name

    def command(self, task=TASK, model=None):
        return _command(self.agent, task, model or MODELS[self.agent][0], self.url)

    def with_a_tool_less(self):
        """Arguments for `replay`."""
        if self.agent == "gemini":
            return {"home": self.new_home("no-search", tools={"exclude": ["google_web_search"]})}
        less = ["--disallowedTools", "ReportFindings"] if self.agent == "claude" else ["-c", 'web_search="disabled"']
        return {"command": [*self.command(), *less]}

    def environment(self, home=None):
        """Nothing of this machine's user, and only fake keys."""
        folders = [Path(SAMERUN).parent, _PROGRAMS, INSTALLED / "bin", "/usr/bin", "/bin"]
        return {
            "PATH": os.pathsep.join(map(str, folders)),
            "HOME": str(home or self.home),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            **dict.fromkeys(("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"), "fake-key-for-tests-only"),
        }

    def samerun(self, *arguments, folder=None, home=None, env=None):
        return subprocess.run(
            [SAMERUN, *map(str, arguments)],
            cwd=folder or self.checkout,
            env=self.environment(home) | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def record(self, scenario, options=("--workspace", "."), env=None):
        """The result has `tool_results`, as the model last saw them."""
        services = Services(Trust(self.folder / "services"))
        provider = Provider(services, lambda said: SCENARIOS[scenario](said, self.checkout), MODELS["gemini"])
        try:
            arguments = ("record", *options, "-o", self.cassette, "--", *self.command())
            done = self.samerun(*arguments, env=services.environment | (env or {}))
        finally:
            services.stop()
        done.tool_results = provider.results
        return done

    def replay(self, *options, command=None, cassette=None, **where):
        """The result has the report's `divergence`, or None."""
        command, report = command or self.command(), self.folder / "report.json"
        report.unlink(missing_ok=True)
        done = self.samerun("replay", *options, "--report", report, cassette or self.cassette, "--", *command, **where)
        done.divergence = json.loads(report.read_text()).get("divergence") if report.exists() else None
        return done

    def learn(self, config, command=None):
        """Adds to the file `config`."""
        return self.samerun("learn", self.cassette, "--config", config, "-o", config, "--", *command or self.command())

    def recorded_earlier(self, days):
        """The cassette as it would be had it been recorded that long ago. No test can move Codex's own clock."""
        cassette = files.read(self.cassette, None)
        then = datetime.fromisoformat(cassette.run.time)
        earlier = then - timedelta(days)
        old, new = ([f"{day:%Y-%m-%d}", f"{day:%A, %B} {day.day}, {day.year}"] for day in (then, earlier))

        def moved(data):
            return data.replace(old[0].encode(), new[0].encode()).replace(old[1].encode(), new[1].encode())

        calls = tuple(
            replace(
                call,
                request=replace(call.request, body=moved(call.request.body)),
                messages=tuple(replace(message, data=moved(message.data)) for message in call.messages),
            )
            for call in cassette.calls
        )
        assert calls != tuple(cassette.calls), "the agent did not tell the date"
        run = replace(cassette.run, time=cassette.run.time.replace(old[0], new[0]))
        files.write(self.folder / "earlier.cassette", replace(cassette, run=run, calls=calls), Config())
        return self.folder / "earlier.cassette"


def contents(*folders):
    """Each name below these folders, with its mode, its time and what it holds."""
    found = {}
    for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path] = (path.lstat().st_mode, path.lstat().st_mtime_ns, held)
    return found


def _by_hand(agent, scenario, folder):
    desk = Desk(Path(folder).resolve(), agent)
    variables = [f"{name}={value}" for name, value in desk.environment().items()]
    scripts = {
        "agent": f"exec {shlex.join(desk.command())}",
        "in-checkout": f'cd {shlex.quote(str(desk.checkout))} && exec env -i {shlex.join(variables)} "$@" </dev/null',
    }
    for name, line in scripts.items():
        (desk.folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (desk.folder / name).chmod(0o755)
    done = desk.record(scenario)
    print(done.stdout, done.stderr, *[result[:400] for result in done.tool_results], sep="\n")
    return done.returncode


if __name__ == "__main__":
    sys.exit(_by_hand(*sys.argv[1:]))
