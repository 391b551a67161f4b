"""The fork addon: a strict replay up to a step, live from there on, and all of it recorded as the agent saw it.

The fork is reached when every call that the trunk needs has been made. A shared call is never needed, so a fork at one
is reached only once the agent has asked for it. The shared calls that the trunk carries serve the way there, and a
service's start-up. Afterwards they are live like any other.
"""

from samerun_addons.exchange import Exchange
from samerun_addons.recording.recorder import Recorder
from samerun_addons.recording.sink import Sink
from samerun_addons.replaying.incoming import IncomingCall
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes import routes
from samerun_cassettes.config import Config
from samerun_cassettes.forking import Branch
from samerun_cassettes.matching import misses
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.keys import Key
from samerun_cassettes.model import Request


class Fork(Replay):
    def __init__(self, branch: Branch, sink: Sink, config: Config, grace: float) -> None:
        super().__init__(branch.trunk, config, grace=grace, fetches=routes.of_hosts(["*"]))
        self._branch = branch
        self._recorder = Recorder(sink, config)
        self._alongside = branch.alongside(config)
        self._shared_step = branch.shared_step(config)
        self._has_ended = False

    def open(self, exchange: Exchange) -> None:
        if not (self.is_probe(exchange) or self._has_ended):  # what a service asks as it stops is no part of the run
            self._recorder.watch(exchange)
        super().open(exchange)

    def asked(self, incoming: IncomingCall, request: Request) -> None:
        carries_shared = len(self._branch.trunk.calls) > self._branch.kept
        may_go_live = not (self.divergence or self.failure or self.matcher.is_starting)
        if carries_shared and may_go_live and not self._config.rules(request).skip and self._is_reached():
            self.go_live(incoming, request, None, self._branch.changed_body(request))
        else:
            super().asked(incoming, request)

    def missed(self, incoming: IncomingCall, request: Request, divergence: Divergence) -> None:
        asked = (divergence.host, divergence.hash)
        is_own_step = self._shared_step is not None and asked == (self._shared_step.host, self._shared_step.hash)
        if is_own_step:
            self._shared_step = None
        if is_own_step or self._is_reached() or asked in self._alongside:
            self.go_live(incoming, request, divergence, self._branch.changed_body(request))
        else:
            super().missed(incoming, request, divergence)

    def end(self, *, allow_unused: bool) -> None:
        self._has_ended = True
        self._recorder.stop()
        super().end(allow_unused=allow_unused)
        if (key := self._awaited_step()) and not (allow_unused or self.divergence or self.failure):
            self._diverge(misses.unused(key, self._branch.parent.calls[key.step - 1].request, 1, "recorded call"))

    def _is_fetched_anew(self, step: int, request: Request) -> bool:
        is_changed = step == self._branch.kept == self._branch.step  # the user has set this answer
        return not is_changed and super()._is_fetched_anew(step, request)

    def _awaited_step(self) -> Key | None:
        is_played = self._branch.kept == self._branch.step and self._branch.step in self.matcher.played
        return None if is_played else self._shared_step

    def _is_reached(self) -> bool:
        return self._awaited_step() is None and self.matcher.unused() is None
