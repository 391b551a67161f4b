"""Puts a kept run together: its session's earlier turns, its own calls, and the shared calls that it may need.

All of them are laid on one clock, which starts with the first turn, and are scrubbed of every credential that any of
them has shown. A few overlap calls are copied in. Many are stored once, in packs: a run makes a pack of those that no
pack has yet, and refers to the packs of the runs that were kept before it.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

from msgspec.structs import replace

from samerun.spool.journal import Called, Ended, InMemory, Record, begun
from samerun.spool.overlap_log import Logged, OverlapLog, Packed, log_call
from samerun.spool.process_calls import ProcessCalls
from samerun.spool.sharing import SharedCall
from samerun.spool.spooled_run import SpooledRun
from samerun_addons.fleet.archive import INGRESS_STEP
from samerun_cassettes import limits
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call, Outcome, Pack, Run
from samerun_cassettes.privacy import tiers
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.store import names

MOST_OVERLAP_CALLS = 20_000
MOST_OVERLAP_BYTES = 64 * limits.MIB
MOST_EARLIER_BYTES = 64 * limits.MIB
COPIED_IN = 256 * 1024  # overlap calls of up to this size make no pack


class Assembly:
    """Chooses when it is made, and reads journals only when its records are asked for."""

    def __init__(
        self,
        run: SpooledRun,
        earlier: Sequence[SpooledRun],
        process_calls: ProcessCalls,
        log: OverlapLog,
        open_calls: Sequence[SharedCall],
        config: Config,
    ) -> None:
        self._run, self._config = run, config
        sizes = list(accumulate(turn.journal.size for turn in reversed(earlier)))
        fitting = sum(size <= MOST_EARLIER_BYTES for size in sizes)
        self._turns = [*earlier[len(earlier) - fitting :], run]
        self._origin = self._turns[0].surroundings.started
        self._missing_shared = 0
        self._choose_process_calls(process_calls)
        self._choose_overlap_calls(log, open_calls)
        self._scrubber = Scrubber(config)
        secrets = [turn.secrets for turn in self._turns] + [one.secrets for one in self._of_process]
        for secret in chain(*secrets, *[call.secrets for call in self._overlap]):
            self._scrubber.values.add(secret)
        self._is_packed = sum(call.size for call in self._overlap) > COPIED_IN
        self.unpacked = [call for call in self._overlap if self._is_packed and not call.packed]
        self.pack_token = names.new_token()

    @property
    def lacked(self) -> int:
        return self._missing_turns + self._missing_shared

    @property
    def size(self) -> int:
        """About how many bytes its journals take."""
        return sum(turn.journal.size for turn in self._turns) + sum(call.size for call in self.unpacked)

    def pack_records(self) -> Iterator[Record]:
        """The journal of a new pack. Once that is safe, call `mark_packed`."""
        latest = max(call.ended for call in self.unpacked)
        self._pack = Run(time=names.iso(time.time() - (time.monotonic() - latest)), defaults=self._run.run.defaults)
        yield begun(self._pack)
        for step, logged in enumerate(self.unpacked, 1):
            at = round(logged.started - self.unpacked[0].started, 6)
            yield Called(step, replace(self._scrubber.call(logged.call()), at=at, shared="overlap"))
        yield Ended(self._pack, Outcome(), len(self.unpacked), is_pack=True)

    def mark_packed(self) -> None:
        life = names.lifetime(self._config.store.retain, "shared")
        entry = names.StoredFile(
            names.epoch(self._pack.time), names.digest(""), self.pack_token, "shared", "unknown", life
        )
        for step, logged in enumerate(self.unpacked, 1):
            logged.packed = Packed(entry.key.partition("/")[2], self.unpacked[0].started, step)

    def records(self) -> Iterator[Record]:
        run = self._scrubber.run(self._run.run)
        yield begun(run)
        last_step = count = 0
        lost = self._run.outcome.lost + sum(turn.outcome.lost for turn in self._turns[:-1])
        earlier = []
        for number, turn in enumerate(self._turns, 1):
            first_step, is_own, unread = last_step, turn is self._run, turn.records
            for step, call in self._calls_of(turn):
                unread -= 1
                if step == INGRESS_STEP and not is_own:
                    earlier.append(call)
                    continue
                count += 1
                last_step = max(last_step, first_step + step)
                yield Called(step and first_step + step, call if is_own else replace(call, turn=number))
            lost += unread
        for step, call in enumerate(self._shared_calls(), last_step + 1):
            count += 1
            yield Called(step, call)
        outcome = replace(
            self._run.outcome,
            inexact=next((turn.outcome.inexact for turn in reversed(self._turns) if turn.outcome.inexact), ""),
            lost=lost,
            earlier=tuple(earlier),
            missing_turns=self._missing_turns,
            missing_shared=self._missing_shared,
            packs=self._packs(),
        )
        yield Ended(run, outcome, count)

    @property
    def _missing_turns(self) -> int:
        return max(self._run.surroundings.turn - len(self._turns), 0)

    def _choose_process_calls(self, process_calls: ProcessCalls) -> None:
        around, tier = self._run.surroundings, self._run.tier
        needed, gone = process_calls.needed(around.addresses, around.started, around.ended)
        tokens = {turn.token for turn in self._turns}
        others = [one for one in needed if one.shared.owner not in tokens]
        self._of_process = [one for one in others if tiers.may_carry(tier, one.shared.tier)]
        self._missing_shared += gone + len(others) - len(self._of_process)

    def _choose_overlap_calls(self, log: OverlapLog, open_calls: Sequence[SharedCall]) -> None:
        windows = [turn.surroundings for turn in self._turns if turn.surroundings.overlapped]
        found: set[Logged] = set()
        if windows and tiers.may_share_overlap(self._run.tier):
            notes = InMemory()
            unended = [log_call(call, notes, self._config) for call in open_calls if tiers.may_share_overlap(call.tier)]
            for around in windows:
                found.update(log.during(around.addresses, around.started, around.ended))
                found.update(call for call in unended if call.overlaps(around.addresses, around.started, around.ended))
        in_order = sorted(found, key=lambda call: call.started)[:MOST_OVERLAP_CALLS]
        sizes = accumulate(call.size for call in in_order)
        self._overlap = [call for call, size in zip(in_order, sizes, strict=True) if size <= MOST_OVERLAP_BYTES]
        starts = [call.started for call in self._overlap]
        for around in windows:
            carried = sum(around.started <= start <= around.ended for start in starts)
            self._missing_shared += max(around.overlapped - carried, 0)

    def _on_clock(self, moment: float) -> float:
        return round(max(moment - self._origin, 0.0), 6)

    def _calls_of(self, turn: SpooledRun) -> Iterator[tuple[int, Call]]:
        is_clean = turn.known_at_first == len(self._scrubber.values)
        for record in turn.journal.records():
            if isinstance(record, Called):
                call = record.call if is_clean else self._scrubber.call(record.call)
                if turn is not self._turns[0]:
                    call = replace(call, at=self._on_clock(turn.surroundings.started + (call.at or 0.0)))
                yield record.step, call

    def _shared_calls(self) -> Iterator[Call]:
        for one in self._of_process:
            yield replace(self._scrubber.call(one.shared.call), at=self._on_clock(one.shared.started), shared="process")
        for logged in () if self._is_packed else self._overlap:
            yield replace(self._scrubber.call(logged.call()), at=self._on_clock(logged.started), shared="overlap")

    def _packs(self) -> tuple[Pack, ...]:
        steps: defaultdict[tuple[str, float], list[int]] = defaultdict(list)
        for logged in self._overlap if self._is_packed else ():
            assert logged.packed
            steps[logged.packed.name, logged.packed.started].append(logged.packed.step)
        return tuple(Pack(name, round(at - self._origin, 6), tuple(own)) for (name, at), own in steps.items())
