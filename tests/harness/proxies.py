"""The real engine on a real socket, in a thread of the test's own process."""

import asyncio
import socket
import ssl
import threading
from contextlib import contextmanager

import httpx

from samerun.agent import environment
from samerun_addons.engine.server import Engine
from samerun_addons.recording.recorder import Recorder
from samerun_addons.replaying.replayer import Replay
from samerun_addons.tls import authority
from samerun_addons.upstream import Upstream
from samerun_cassettes import config
from samerun_cassettes.formats import files
from samerun_cassettes.model import Outcome
from samerun_cassettes.recording import Recording, new_run


class Proxy:
    """One listening socket. After its `with` block, a recording has `cassette` and a replay has `divergence`."""

    def __init__(self, addon, port, certificate):
        self.addon, self.port, self.certificate = addon, port, certificate
        self.url = f"http://127.0.0.1:{port}"
        self.environment = environment.variables(port, certificate)
        self.context = ssl.create_default_context(cafile=certificate)
        self.clients = []

    def client(self, kind=httpx.Client, **options):
        context = ssl.create_default_context(cafile=self.certificate)
        self.clients.append(kind(**{"proxy": self.url, "verify": context, "timeout": 30, **options}))
        return self.clients[-1]


class Proxies:
    def __init__(self, folder, certificates, way_out):
        self.path = folder / "run.cassette"
        self._certificate = authority.ensure(certificates)
        self._engine = Engine(certificates, Upstream(way_out))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    @contextmanager
    def serving(self, addon, port=0, **setup):
        listener = socket.create_server(("127.0.0.1", port), backlog=512)
        proxy = Proxy(addon, listener.getsockname()[1], self._certificate)
        listening = self.run(self._engine.listen(listener, addon, **setup))
        try:
            yield proxy
        finally:
            for client in proxy.clients:
                getattr(client, "close", lambda: None)()
            self.run(listening.close())

    @contextmanager
    def recording(self, rules=None):
        settings = config.parse(rules or {})
        recording = Recording(self.path, new_run({}), settings)
        with self.serving(Recorder(recording, settings)) as proxy:
            yield proxy
        proxy.addon.stop()
        proxy.losses = recording.losses
        recording.finish(Outcome(0, False))
        proxy.cassette = files.read(self.path, None)

    @contextmanager
    def replaying(self, cassette=None, rules=None, allow_unused=False, port=0, **options):
        """Replays `cassette`, or else the last recording. A fault in samerun fails the test."""
        settings = config.parse(rules or {})
        with self.serving(Replay(cassette or files.read(self.path, settings), settings, **options), port) as proxy:
            yield proxy
        proxy.addon.end(allow_unused=allow_unused)
        if proxy.addon.failure:
            raise proxy.addon.failure
        proxy.divergence = proxy.addon.divergence

    def both(self, agent, rules=None, **options):
        """Records `agent(proxy)`, replays it, and checks that it matched and saw the same. Gives what it saw."""
        with self.recording(rules) as recording:
            live = agent(recording)
        assert not recording.losses
        with self.replaying(rules=rules, **options) as replay:
            replayed = agent(replay)
        assert replay.divergence is None, replay.divergence.message
        assert replayed == live
        return replayed

    def stop(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
