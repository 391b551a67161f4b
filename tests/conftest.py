import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness.commands import Commands
from tests.harness.corpus import CORPUS
from tests.harness.proxies import Proxies
from tests.harness.services import Services, Trust

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def closed_world(tmp_path_factory):
    """No test sees this machine's proxy, keys or cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith(("ANTHROPIC_", "OPENAI_", "AWS_")):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus():
    """Every real recording, where the corpus lies beside the checkout."""
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real recordings is not beside this checkout")
    return sorted(CORPUS.glob("*/*"))


@pytest.fixture(scope="session")
def trust(tmp_path_factory):
    return Trust(tmp_path_factory.mktemp("services"))


@pytest.fixture
def services(trust):
    services = Services(trust)
    yield services
    services.stop()


@pytest.fixture
def proxies(tmp_path, services):
    proxies = Proxies(tmp_path, Path(os.environ["XDG_CACHE_HOME"], "samerun"), services.environment)
    yield proxies
    proxies.stop()


@pytest.fixture
def samerun(tmp_path, services):
    commands = Commands(tmp_path, services.environment)
    yield commands
    commands.stop()
