"""How two answers to one request differ, and how two runs do. A provider's fresh ids and usage counts do not count."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from samerun_cassettes.canonical.form import body_of
from samerun_cassettes.config import Config, Rules
from samerun_cassettes.conversation import answer_of
from samerun_cassettes.defaults import newest, providers
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.alignment import aligned
from samerun_cassettes.diff.differences import ABSENT, Change, Difference
from samerun_cassettes.matching import allowances
from samerun_cassettes.matching.header_notes import HeaderNotes
from samerun_cassettes.matching.keys import Keyer
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.model_calls import is_model_call
from samerun_cassettes.privacy.credentials import Scrubber, shown
from samerun_cassettes.protocols import mcp, stdio
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import events


def _status(call: Call) -> int | str:
    if call.response is None:
        return "no answer" if call.end == "open" else f"a dropped connection ({call.error})".removesuffix(" ()")
    return f"{call.response.status}, cut short" if call.end == "dropped" else call.response.status


def _payload(data: bytes, rules: Rules, is_from_model: bool) -> Any:
    value = body_of((), data, rules, newest()).value
    if isinstance(value, dict) and (is_from_model or mcp.is_message(value)):
        return {key: item for key, item in value.items() if key not in providers.FRESH_ANSWER_FIELDS}
    return value


def _content(call: Call, rules: Rules) -> Any:
    assert call.response
    if call.messages and call.protocol == "websocket":
        return [{message.sender: _payload(message.data, rules, False)} for message in call.messages]
    if call.protocol == "command":
        return _payload(jsontext.dump(stdio.effects(call)), rules, False)
    is_from_model = is_model_call(call.request)
    if is_from_model and (answer := answer_of(call)):
        return body_of((), jsontext.dump(msgspec.to_builtins(answer, builtin_types=(Decimal,))), rules, newest()).value
    payloads = [_payload(data, rules, is_from_model) for data in events.payloads(call.response)]
    return payloads[0] if len(payloads) == 1 else payloads


def between_answers(old: Call, new: Call, config: Config) -> list[Change]:
    """The host's `ignore` and `mask` rules apply here to the answer."""
    if old.response is None and new.response is None:
        return []
    if _status(old) != _status(new):
        return [Change("status", (), _status(old), _status(new))]
    rules = config.rules(old.request)
    return list(islice(differences.walk(_content(old, rules), _content(new, rules)), differences.MOST))


class StepContrast(NamedTuple):
    step: int
    host: str
    request: list[Difference]
    answer: list[Difference]


def _brief(call: Call | None, keyer: Keyer) -> Any:
    return f"{call.request.method} {keyer.host(call.request)}{call.request.path}" if call else ABSENT


def _keys(run: Cassette, keyer: Keyer) -> dict[int, tuple[tuple[str, ...], ...]]:
    """For each step that is compared: its request, its route, and its host."""
    keys: dict[int, tuple[tuple[str, ...], ...]] = {}
    for step, call in enumerate(run.calls, 1):
        if not (call.shared or keyer.config.rules(call.request).skip):
            host, request = keyer.host(call.request), call.request
            keys[step] = ((host, keyer.form(request).digest()), (host, request.method, request.path), (host,))
    return keys


def between_runs(
    old: Cassette, new: Cassette, config: Config, headers: HeaderNotes | None = None
) -> Iterator[StepContrast]:
    """The steps at which the runs differ, aligned by content. Skipped and shared calls are left out.

    The steps are the first run's, but for a call that only the second has.

    A request differs if a replay of the first run would refuse it. `headers` is told of what that would warn of.
    """
    old, new = shown(old, config), shown(new, config)
    keyer = Keyer(config, replace(old.run, tier="full"))
    scrubber = Scrubber(keyer.config)
    ours, theirs = _keys(old, keyer), _keys(new, keyer)
    steps, other_steps = list(ours), list(theirs)
    for index, other_index in aligned(list(ours.values()), list(theirs.values())):
        step, other_step = 0 if index is None else steps[index], 0 if other_index is None else other_steps[other_index]
        one, other = old.calls[step - 1] if step else None, new.calls[other_step - 1] if other_step else None
        either = one or other
        assert either
        host = keyer.host(either.request)
        if not (one and other and host == keyer.host(other.request)):
            yield StepContrast(
                step or other_step, host, [Difference("the call", _brief(one, keyer), _brief(other, keyer))], []
            )
            continue
        asked = [
            change
            for change in differences.between(keyer.form(one.request), keyer.form(other.request))
            if not allowances.is_allowed(change, one.request, scrubber, filtered=not old.run.id)
            and not allowances.is_allowed_header(change, one.request, keyer.config, filtered=not old.run.id)
        ]
        if headers and not asked:
            headers.add(host, step, headers.differing(one.request, other.request))
        answered = between_answers(one, other, config)
        if asked or answered:
            yield StepContrast(step, host, [*map(differences.shown, asked)], [*map(differences.shown, answered)])
