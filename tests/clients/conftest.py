import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.clients import provider

AGENTS = Path(__file__).parents[2] / ".venv-agents"


@pytest.fixture
def pointed_at():
    """Inside `with pointed_at(proxy)`, this process has the variables that samerun gives an agent."""

    @contextmanager
    def pointed_at(proxy):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in proxy.environment.items():
                patch.setenv(name, value)
            yield

    return pointed_at


@pytest.fixture
def replayed(proxies, services, pointed_at):
    """Records `agent()`, calls `stop`, and replays it. It must match and see the same. Gives what it saw."""

    def replayed(agent, stop=services.stop, rules=None):
        with proxies.recording(rules) as recording, pointed_at(recording):
            live = agent()
        assert recording.cassette.calls
        assert not recording.losses
        stop()
        with proxies.replaying(rules=rules) as replay, pointed_at(replay):
            again = agent()
        assert replay.divergence is None, replay.divergence.message
        assert not replay.addon.order.late
        assert not replay.addon.matcher.notes
        assert again == live
        return again

    return replayed


@pytest.fixture
def diverged(proxies, pointed_at):
    """Replays the last recording to `agent()`, which must raise `error`. Gives the divergence and the exception."""

    def diverged(agent, error):
        with proxies.replaying() as replay, pointed_at(replay), pytest.raises(error) as raised:
            agent()
        assert replay.divergence, raised.value
        return replay.divergence, raised.value

    return diverged


@pytest.fixture
def by_command(samerun, services):
    """Records a command with the real `samerun`, stops the services, and replays it. Gives its output.

    Then replays it with `changed` for its last argument, and checks that `path` is found to differ.
    """

    def by_command(command, changed, path, stop=services.stop, env=None):
        live = samerun("record", "-o", "run.cassette", "--", *command, env=env)
        assert live.returncode == 0, live.stderr
        stop()
        again = samerun("replay", "run.cassette", "--", *command, env=env)
        assert (again.returncode, again.stdout) == (0, live.stdout), again.stderr
        miss = samerun("replay", "run.cassette", "--report", "miss.json", "--", *command[:-1], changed, env=env)
        assert miss.returncode == 99, miss.stderr
        divergence = samerun.json("miss.json")["divergence"]
        assert divergence["kind"] == "changed"
        assert path in [difference["path"] for difference in divergence["differences"]], json.dumps(divergence)
        return again.stdout, miss

    return by_command


@pytest.fixture
def model(services):
    services.routes |= provider.ROUTES
    return services


@pytest.fixture(scope="session")
def agents():
    """The environment that has the frameworks."""
    if not os.access(AGENTS / "stamp", os.R_OK):
        pytest.skip("the agent frameworks are not installed: run scripts/setup-agents")
    return AGENTS
