"""The replay addon for `samerun learn`: it goes on past differences, and past a change of order. It never goes live."""

import asyncio

from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.learning.lenient import LenientMatcher
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.matching.order import OutOfOrder
from samerun_cassettes.model import Cassette


class Learner(Replay):
    def _matcher_for(self, cassette: Cassette, config: Config) -> Matcher:
        matcher = LenientMatcher(cassette, config)
        self.seen = matcher.seen
        return matcher

    def _out_of_order(self, found: OutOfOrder) -> None:
        self.seen.overtaken.append(found.missing)
        self.order.loosen()
        asyncio.get_running_loop().call_soon(self._wake)
