"""The fork addon: a strict replay up to a step, live from there on, and all of it recorded as the agent saw it."""

from samerun_addons.exchange import Exchange
from samerun_addons.recording.record import Recorder, Sink
from samerun_addons.replaying.asking import Asking
from samerun_addons.replaying.replay import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.forking import Branch
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Request


class Fork(Replay):
    def __init__(self, branch: Branch, sink: Sink, config: Config, grace: float) -> None:
        super().__init__(branch.trunk, config, grace=grace)
        self._branch = branch
        self._recorder = Recorder(sink, config)
        self._alongside = branch.alongside(config)

    def open(self, exchange: Exchange) -> None:
        if not self.is_probe(exchange):
            self._recorder.watch(exchange)
        super().open(exchange)

    def missed(self, asking: Asking, request: Request, divergence: Divergence) -> None:
        if self.matcher.unused() is None or (divergence.host, divergence.hash) in self._alongside:
            self.go_live(asking.exchange, self._branch.changed_body(request))
        else:
            super().missed(asking, request, divergence)

    def end(self, *, allow_unused: bool) -> None:
        self._recorder.stop()
        super().end(allow_unused=allow_unused)
