"""What the agent said in a run, and which words the services had given it by then."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette, Headers, Request
from samerun_cassettes.noise.echoes import answer_texts, leaves, parsed
from samerun_cassettes.noise.kinds import VOLATILE
from samerun_cassettes.protocols.mcp import is_listening

WORD = re.compile(r"\w++(?:[.:+-]\w++)*+")  # an id or an ISO timestamp is one word


def words_in(texts: Iterable[str]) -> set[str]:
    # In JSON inside a string, the `n` of an escaped line break would join the next word.
    pieces = set("\n".join(texts).replace("\\n", "\n").split())  # splitting is far quicker than WORD, and most repeat
    return set(WORD.findall("\n".join(pieces)))


class SentRequest(NamedTuple):
    """A call's request, or with `message` the one at that index of its messages, which the agent sent."""

    step: int
    message: int = -1


class Transcript:
    def __init__(self, cassette: Cassette, config: Config) -> None:
        self.cassette = cassette
        self.turns: list[SentRequest] = []
        self._given: dict[str, SentRequest] = {}
        # A replay is given the same labels and the same ingress request.
        self._learn(SentRequest(0), *cassette.run.labels.values())
        for ingress in cassette.outcome.turns if cassette.outcome else ():
            request = ingress.request
            self._learn(SentRequest(0), request.url, *[value for _, value in request.headers])
            self._learn_data(SentRequest(0), request.headers, request.body)
        for step, call in enumerate(cassette.calls, 1):
            rules = config.rules(call.request)
            counts = not (rules.skip or is_listening(call.request))
            if counts:
                self.turns.append(SentRequest(step))
            if call.response:
                # The clock in `date` agrees with the agent's by chance, and not because the agent read it.
                headers = [value for name, value in call.response.headers if name.lower() != "date"]
                self._learn(SentRequest(step), *headers, *answer_texts(call.response).values())
            for number, message in enumerate(call.messages):
                if message.sender == "service":
                    self._learn_data(SentRequest(step, number), (), message.data)
                elif counts and message.kind != "close":
                    self.turns.append(SentRequest(step, number))

    def request(self, turn: SentRequest) -> Request:
        call = self.cassette.calls[turn.step - 1]
        if turn.message < 0:
            return call.request
        return Request(call.request.method, call.request.url.partition("?")[0], (), call.messages[turn.message].data)

    def was_given(self, text: str, turn: SentRequest) -> bool:
        """Whether every word of the text stood in an answer before this turn, so that a replay supplies it again."""
        return self.were_given(WORD.findall(text), turn)

    def were_given(self, words: Iterable[str], turn: SentRequest) -> bool:
        return all(self._given.get(word, turn) < turn for word in words)

    def _learn_data(self, turn: SentRequest, headers: Headers, data: bytes) -> None:
        self._learn(turn, *[str(value) for _, value in leaves(parsed(headers, data))])

    def _learn(self, turn: SentRequest, *texts: str) -> None:
        words = words_in(texts).difference(self._given)
        long = "\n".join([word for word in words if len(word) > 10])
        for word in words.union(*[re.findall(pattern, long) for pattern in VOLATILE]):
            self._given.setdefault(word, turn)
