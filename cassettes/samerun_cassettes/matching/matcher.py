"""Decides which recorded call a request is. It does no I/O and reads no clock.

Invariants:
- A request is a recorded call only if their canonical forms are equal, but for values that the cassette does not hold.
- Any other header that differs, and is not known to be noise, is among the `notes`.
- Each of the run's own calls is given out once, and identical ones in their recorded order.
- A request is one of the shared calls only if it is none of those, or while a service is starting.
- A request that is no recorded call changes nothing here.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from samerun_cassettes.canonical.form import Body, Form
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import newest
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.matching import allowances, circumstances, misses, onward, played, timing
from samerun_cassettes.matching.bindings import Bindings, echoes_bound
from samerun_cassettes.matching.divergence import Divergence, Sent, replay_with
from samerun_cassettes.matching.header_notes import HeaderNotes
from samerun_cassettes.matching.keys import Key, Keyer, keys_of
from samerun_cassettes.matching.shared import SharedCalls
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Call, Cassette, Message, Request, Shared, header
from samerun_cassettes.noise import side_traffic
from samerun_cassettes.noise.echoes import Echoes
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.protocols.mcp import is_listening
from samerun_cassettes.wire import events

_MOST_CANDIDATES = 200
_SECRET, _OTHER = "a credential", "another credential"


class Hit(NamedTuple):
    step: int


class Skip:
    """This request is no part of the run: the configuration leaves it out, or it is only MCP's client listening."""


def _alone(message: Body) -> Form:
    return Form("", "", {}, {}, message)


class Matcher:
    def __init__(self, cassette: Cassette, config: Config) -> None:
        self.cassette = cassette
        self.config = config = config.for_run(cassette.run)
        self.keys = keys_of(cassette, config)
        self.spans = timeline(cassette.calls, config)
        self.bindings = Bindings()
        self.echoes = Echoes(cassette)
        self.played: set[int] = set()
        self.is_starting = False  # the agent is a service that has not been sent its first request
        self.working_folder = ""  # the agent's, where that is known
        self._shared = SharedCalls(cassette)
        self._headers = HeaderNotes(config, cassette.run)
        self._asked: dict[int, Request | None] = {}
        self._keyer = Keyer(config, cassette.run)
        self._scrubber = Scrubber(config)
        # An old run that has been exported since lacks what the newest defaults remove, too.
        self._stricter = None if config.defaults is newest() else Scrubber(config.under(newest()))
        self._harmless_paths: dict[str, dict[str, bool]] = {}  # by host
        self._heard = Counter[int]()
        self._said: dict[int, list[Message]] = {}
        self._by_host: defaultdict[str, list[Key]] = defaultdict(list)
        self._by_hash: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._left: dict[str, dict[int, None]] = {}  # each host's unplayed steps, in order
        for key, span in zip(self.keys, self.spans, strict=True):
            if span.skipped:
                continue
            self._by_host[key.host].append(key)
            if span.shared:
                self._shared.add(key, span.shared)
            else:
                self._by_hash[key.host, key.hash].append(key.step)
                self._left.setdefault(key.host, {})[key.step] = None

    @property
    def notes(self) -> list[str]:
        """What the verdict has to say of how the calls were matched."""
        return [*self._headers.notes, *self._shared.notes]

    def as_played(self) -> Cassette:
        asked = {step: request for step, request in self._asked.items() if step in self.played}
        return played.as_played(self.cassette, asked, has_chosen=bool(self._shared.notes))

    @property
    def recorded(self) -> int:
        """How many calls a whole replay plays: an optional one counts only if it was asked for."""
        return sum(not span.skipped and (not span.optional or span.step in self.played) for span in self.spans)

    def ask(self, request: Request) -> Hit | Skip | Divergence:
        if self.config.rules(request).skip:
            return Skip()
        request = self._scrubber.request(request)
        as_recorded = self.bindings.as_recorded(request)
        host, form = self._keyer.host(request), self._keyer.form(as_recorded)
        if step := self._equal(host, request, form):
            return self._play(step, as_recorded, form, request)
        unmoved = None  # the form with its folders as they were sent
        if self.bindings.folders.differ:
            unmoved = self._keyer.form(self.bindings.as_recorded(request, folders=False))
            if step := self._equal(host, request, unmoved):
                return self._play(step, as_recorded, form, request)
        if self._stricter and (barer := self._stricter.request(as_recorded)) != as_recorded:
            barer_form = self._keyer.form(barer)
            if step := self._equal(host, request, barer_form):
                return self._play(step, barer, barer_form, request)
        nearest: tuple[tuple[bool, bool, int], int, list[Change]] | None = None
        for step in self._candidates(host) + self._shared.nearest(host, request):
            changes = self._changes(self._request(step), self._keyer.form(self._request(step)), form, unmoved)
            if not changes:
                return self._play(step, as_recorded, form, request)
            elsewhere = any(change.part in ("method", "path") for change in changes)
            rank = (elsewhere, self.spans[step - 1].optional, len(changes))
            if not (elsewhere and rank[1]) and (nearest is None or rank < nearest[0]):
                nearest = (rank, step, changes)
        if is_listening(request) and host in self._by_host and not header(request.headers, "last-event-id"):
            return Skip()  # the recorded client was done before it got to open this stream, so it heard nothing there
        if (rules := self.config.rules(request)).optional and rules.answer:
            return Skip()
        shown = self._stricter.request(request) if self._stricter else request
        way_on = self._onward(shown, host, self._request(nearest[1]) if nearest else None)
        asked = misses.Asked(shown, host, form.digest(), len(self.played) + 1, way_on)
        hint = misses.hint(request, (self.cassette.calls[step - 1] for step in sorted(self.played)))
        if nearest:
            _, step, changes = nearest
            changes = self._without_newer_secrets(changes, self._request(step), as_recorded)
            found = misses.changed(asked, self.keys[step - 1], changes, self._body(step).value, hint, self.echoes)
            return self._with_circumstance(found, step, form, changes)
        return misses.unrecorded(asked, self._by_host, hint)

    def take_place(self, request: Request, found: Divergence, fits: Callable[[Request], bool]) -> int | None:
        """Gives a request that missed the recorded step at its position, of those that `fits` accepts."""
        host = self._keyer.host(request)
        nearest = [found.step] if found.kind == "changed" else []
        steps = [step for step in (*nearest, *self._left.get(host, ())) if fits(self._request(step))]
        step = next((one for one in steps if self._request(one).path == request.path), steps[0] if steps else None)
        if step is not None:
            as_recorded = self.as_stored(request)
            self._play(step, as_recorded, self._keyer.form(as_recorded), self._scrubber.request(request))
            self._asked[step] = None
        return step

    def as_new(self, request: Request) -> Divergence:
        """The divergence of a request that is not compared, as in a fork."""
        request = self._scrubber.request(request)
        asked = misses.Asked(
            request, self._keyer.host(request), self._keyer.form(request).digest(), len(self.played) + 1
        )
        return misses.unrecorded(asked, self._by_host, None)

    def as_stored(self, request: Request) -> Request:
        """With no credential, and with the recording's values for those that are bound."""
        return self.bindings.as_recorded(self._scrubber.request(request))

    def call_as_stored(self, call: Call) -> Call:
        call, as_recorded = self._scrubber.call(call), self.bindings.data_as_recorded
        answer = call.response and events.rewrite(
            call.response, lambda payloads: [as_recorded(one) for one in payloads]
        )
        messages = tuple(replace(message, data=as_recorded(message.data)) for message in call.messages)
        return replace(call, request=self.bindings.as_recorded(call.request), response=answer, messages=messages)

    def without_credentials(self, call: Call) -> Call:
        """For a report, which leaves out what the newest defaults do."""
        call = self._scrubber.call(call)
        return self._stricter.call(call) if self._stricter else call

    def learn_credentials(self, call: Call) -> None:
        """Of a live answer, so that they are removed from later requests as the recorded ones were."""
        self._scrubber.call(call)

    def has_host(self, request: Request) -> bool:
        return self._keyer.host(request) in self._by_host

    def opens_empty(self, request: Request) -> bool:
        """Whether the calls to this gRPC method that could come now were all answered before their first message."""
        due = [self._request(step) for step in self._candidates(self._keyer.host(request))]
        bodies = [recorded.body for recorded in due if recorded.path == request.path]
        return bool(bodies) and not any(bodies)

    def hear(self, step: int, message: Message) -> int | Divergence:
        """Checks the agent's next message on a call. Gives how many it has now sent."""
        request, key = self._request(step), self.keys[step - 1]
        said, number = self._messages(step), self._heard[step]
        expected = said[number] if number < len(said) else None
        call, rules = self.cassette.calls[step - 1], self.config.rules(request)
        is_socket = call.protocol == "websocket"
        position = number + 1 + bool(request.body)  # gRPC's first message is the request
        if message.kind == "close":
            if is_socket or expected is None or expected.kind == "close":
                # The agent may hang up when it likes. What it had yet to say is found unused when it ends.
                return number + (expected is not None and expected.kind == "close")
            # gRPC's close asks for the answer, and the recorded one is to more messages than these.
            unsent = self._keyer.message(request.headers, expected.data, rules)
            return misses.changed_message(key, request, position, unsent, None, [])
        if expected is None and not is_socket and call.end != "open":
            return number  # the service cut the agent short, and how much it gets to say by then is a race
        data = self._scrubber.message(message, request.headers).data
        body = self._keyer.message(request.headers, self.bindings.data_as_recorded(data), rules)
        if expected is None or expected.kind == "close":
            return replace(misses.changed_message(key, request, position, None, body, []), sent=Sent.of((), data))
        recorded = self._keyer.message(request.headers, expected.data, rules)
        unmoved = None
        if self.bindings.folders.differ:
            as_sent = self.bindings.data_as_recorded(data, folders=False)
            unmoved = _alone(self._keyer.message(request.headers, as_sent, rules))
        changes = self._changes(request, _alone(recorded), _alone(body), unmoved, is_message=True)
        if changes := changes or list(differences.walk(expected.kind, message.kind, "kind")):
            found = misses.changed_message(key, request, position, recorded, body, changes, self.echoes)
            return replace(found, sent=Sent.of((), data))
        self.bindings.learn(key.host, step, recorded, body)
        self.bindings.learn_folders(replace(request, body=expected.data), replace(request, body=data))
        self._heard[step] += 1
        return number + 1

    def answer(self, step: int) -> Call:
        """The recorded call, with the ids that the replay has made up so far in its answer."""
        return self.bindings.as_replayed(self.keys[step - 1].host, step, self.cassette.calls[step - 1])

    def may_rebind(self, step: int) -> bool:
        """Whether a request with made-up ids began during this answer, which may then change while it is being sent."""
        end = self.spans[step - 1].end
        during = takewhile(lambda later: self.spans[later - 1].start < end, range(step + 1, len(self.spans) + 1))
        return any(body.has_made_up_values for body in map(self._body, during))

    def out_of_order(self, step: int, missing: int) -> Divergence:
        expected = self._keyer.form(self._request(missing))
        changes = differences.between(expected, self._keyer.form(self._request(step)))
        found = misses.out_of_order(self.keys[step - 1], self._request(step), self.keys[missing - 1], expected, changes)
        return self._if_cached(found, [missing]) or found

    def unused(self) -> Divergence | None:
        """The first recorded call, or message, that the agent has not sent."""
        unmade = [span.step for span in self.spans if not (span.skipped or span.optional or span.step in self.played)]
        if unmade:
            found = misses.unused(self.keys[unmade[0] - 1], self._request(unmade[0]), len(unmade), "recorded call")
            return self._if_cached(found, unmade) or found
        for step in sorted(
            span.step for span in self.spans if span.said and not span.shared and span.step in self.played
        ):
            # A message that crossed the service's close is not owed: the agent may see the close sooner now.
            owed = takewhile(lambda message: message.kind != "close", self.cassette.calls[step - 1].messages)
            unsent = sum(message.sender == "agent" for message in owed) - self._heard[step]
            if unsent > 0:
                return misses.unused(self.keys[step - 1], self._request(step), unsent, "recorded message")
        return None

    def _onward(self, request: Request, host: str, due: Request | None) -> onward.Onward:
        if host not in self._harmless_paths:
            recorded = (self._request(key.step) for key in self._by_host.get(host, ()))
            self._harmless_paths[host] = onward.harmless_paths(recorded)
        return onward.past(request, host, self._harmless_paths[host], due)

    def _with_circumstance(self, found: Divergence, step: int, form: Form, changes: Sequence[Change]) -> Divergence:
        """What else explains a changed request, if anything does."""
        if self._is_timing(step, form):
            return replace(found, cause="timing", remedy=timing.REMEDY, commands=(replay_with("--pace"),))
        path = self._request(step).path
        is_first = not any(self._request(earlier).path == path for earlier in self.played)
        bodies = self._body(step).value, form.body.value
        return (
            circumstances.other_folder(found, changes, self.working_folder)
            or circumstances.missing_turns(found, *bodies, self.cassette.outcome, is_first=is_first)
            or found
        )

    def _if_cached(self, found: Divergence, unmade: Sequence[int]) -> Divergence | None:
        if not all(side_traffic.may_be_cached(self._request(step)) for step in unmade):
            return None
        return misses.cached(found, [onward.glob_of(self._request(step), self.keys[step - 1].host) for step in unmade])

    def _is_timing(self, step: int, form: Form) -> bool:
        host = self.keys[step - 1].host
        if not any(span.crowded and span.host == host for span in self.spans[:step]):
            return False
        later = (self._body(other).value for other in islice(self._left.get(host, ()), _MOST_CANDIDATES))
        return timing.is_regrouped(self._body(step).value, form.body.value, later)

    def _changes(
        self, recorded: Request, expected: Form, form: Form, unmoved: Form | None, *, is_message: bool = False
    ) -> list[Change]:
        """The differences that count. `unmoved` is `form` with its folders as they were sent, if any are paired."""
        is_foreign = not (self.cassette.run.id or is_message)

        def is_excused(change: Change) -> bool:
            return (
                allowances.is_allowed(change, recorded, self._scrubber, filtered=is_foreign)
                or allowances.is_allowed_header(change, recorded, self.config, filtered=is_foreign)
                or echoes_bound(change, expected.body, form.body)
            )

        def is_only_moved(change: Change) -> bool:
            return self.bindings.folders.explains(change.recorded, change.replayed) or is_excused(change)

        changes = differences.between(expected, form, is_excused)
        if changes and unmoved:
            left = differences.between(expected, unmoved, is_only_moved)
            paths = {change.path for change in left}
            changes = [change for change in changes if change.path in paths] or left
        conflicts = self.bindings.conflicts(expected.body, form.body)
        return changes + [change for change in conflicts if not is_excused(change)]

    def _without_newer_secrets(self, changes: list[Change], recorded: Request, replayed: Request) -> list[Change]:
        """An old run is matched with the credentials that its defaults did not know. No report may quote them."""
        if not self._stricter:
            return changes
        bare = [self._stricter.request(request) for request in (recorded, replayed)]
        if bare == [recorded, replayed]:
            return changes
        old, new = map(self._keyer.form, bare)
        left = {change.path: change for change in differences.between(old, new)}
        return [
            change if change.is_bound else left.get(change.path, replace(change, recorded=_SECRET, replayed=_OTHER))
            for change in changes
        ]

    def _request(self, step: int) -> Request:
        return self.cassette.calls[step - 1].request

    def _body(self, step: int) -> Body:
        return self._keyer.form(self._request(step)).body

    def _messages(self, step: int) -> list[Message]:
        if step not in self._said:
            self._said[step] = [one for one in self.cassette.calls[step - 1].messages if one.sender == "agent"]
        return self._said[step]

    def _candidates(self, host: str) -> list[int]:
        """The host's calls that could come now: those before which no other had to finish."""
        steps, horizon = [], float("inf")
        for step in islice(self._left.get(host, ()), _MOST_CANDIDATES):
            span = self.spans[step - 1]
            if span.start < horizon or not span.ordered:
                steps.append(step)
            if span.ordered:
                horizon = min(horizon, span.end)
        return steps

    def _equal(self, host: str, request: Request, form: Form) -> int | None:
        """The step to play, of those that have the request's hash."""
        digest = form.digest()
        kinds: tuple[Shared, ...] = ("process", "", "overlap") if self.is_starting else ("", "overlap", "process")
        for kind in kinds:
            steps = self._shared.equal(kind, host, digest) if kind else self._by_hash.get((host, digest), ())
            if form.body.bound or form.body.texts:
                fitting = (step for step in steps if not self.bindings.conflicts(self._body(step), form.body))
                steps = list(fitting if kind == "overlap" else islice(fitting, 1))
            if not steps:
                continue
            if kind == "overlap":
                return self._shared.choose(self._with_equal_headers(steps, request) or steps, self.played)
            if kind == "process" and self.is_starting:  # the run may have asked again, and had a newer answer
                return min(steps, key=lambda step: self.cassette.calls[step - 1].at or 0.0)
            return self._choice(steps, host, request)
        return None

    def _choice(self, steps: Sequence[int], host: str, request: Request) -> int:
        """The first of these calls of one form, or the likest of those that were made side by side."""
        if session := header(request.headers, "mcp-session-id"):
            # The same question has another answer in another session.
            for step in steps:
                if header(self._request(step).headers, "mcp-session-id") == session:
                    return step
        is_shape = self.cassette.run.tier == "shape"
        if len(steps) == 1 or (not is_shape and self._with_equal_headers([steps[0]], request)):
            return steps[0]
        due = [step for step in self._candidates(host) if self.keys[step - 1].hash == self.keys[steps[0] - 1].hash]
        if not is_shape:
            return (self._with_equal_headers([step for step in due if step in steps], request) or steps)[0]
        return max(due or [steps[0]], key=lambda step: self._keyer.likeness(self._request(step), request))

    def _with_equal_headers(self, steps: Sequence[int], request: Request) -> Sequence[int]:
        """Of calls that were made side by side, one tenant's must not get another's answer."""
        if not self.config.defaults.header_families:
            return steps
        request = self.bindings.as_recorded(request)
        return [step for step in steps if not self._headers.differing(self._request(step), request)]

    def _play(self, step: int, request: Request, form: Form, sent: Request) -> Hit:
        self.bindings.learn_folders(self._request(step), sent)
        key, shared = self.keys[step - 1], self.spans[step - 1].shared
        if not shared:
            self._by_hash[key.host, key.hash].remove(step)
            del self._left[key.host][step]
        self._shared.played(step, shared)
        has_made_up_values = form.body.has_made_up_values  # which the recorded answer echoes as recorded
        self._asked[step] = request if shared and not has_made_up_values else None
        self.played.add(step)
        if has_made_up_values:
            self.bindings.learn(key.host, step, self._body(step), form.body)
            request = self.bindings.as_recorded(sent)
        self._headers.add(key.host, step, self._headers.differing(self._request(step), request))
        return Hit(step)
