"""Whether a run failed, whether it is kept, and in which tier. Nothing here reads a clock or does I/O."""

import hashlib

from samerun_cassettes.config import Config, StoreTier, host_matches
from samerun_cassettes.model import Call, Kept, Request

_STRICTNESS: tuple[StoreTier | None, ...] = (None, "full", "shape", "none")


def stricter(one: StoreTier, other: StoreTier | None) -> StoreTier:
    return other if other and _STRICTNESS.index(other) > _STRICTNESS.index(one) else one


def is_sampled(run_id: str, rate: float) -> bool:
    """The same on every replica, and a higher rate keeps all that a lower one does."""
    return int.from_bytes(hashlib.sha256(run_id.encode(errors="replace")).digest()[:6]) < rate * (1 << 48)


def may_wait_on_disk(config: Config) -> bool:
    """Whether every payload could be stored as it is, whatever the run goes on to call."""
    tiers = {config.store.tier, *[rules.tier or "full" for rules in config.hosts.values()]}
    return tiers == {"full"} and not config.store.recipients


class Tally:
    """What the policy needs to know of one run."""

    def __init__(self, config: Config) -> None:
        self.tier = config.store.tier
        self.calls = 0
        self.wanted: Kept = ""  # a reason to keep the run however it ends
        self._config = config
        self._last: dict[str, tuple[int, bool]] = {}

    def asked(self, request: Request) -> None:
        self.tier = stricter(self.tier, self._config.rules(request).tier)

    def add(self, step: int, call: Call) -> None:
        request = call.request
        host, status = request.host, call.response and call.response.status
        self.asked(request)
        self.calls += 1
        self._last[host] = max(self._last.get(host, (0, False)), (step, call.failed))
        for rule in self._config.store.keep_if:
            names = (host, self._config.rules(request).alias or host)
            if rule.status in (None, status) and any(host_matches(rule.host, name, request.path) for name in names):
                self.wanted = self.wanted or "keep_if"

    @property
    def _has_failed_call(self) -> bool:
        return any(failed for _, failed in self._last.values())

    def failed(self, seen: bool | None) -> bool | None:
        """`seen` is what an exit code, an ingress answer or a report said. Good calls alone prove no success."""
        return True if seen is None and self._has_failed_call else seen

    def reason(self, run_id: str, failed: bool | None) -> Kept:
        """Why the run is kept; empty if it is not."""
        if self.tier == "none":
            return ""
        if failed:
            return "failed"
        if failed is False and self._has_failed_call:
            return "failed-call"
        return self.wanted or ("sampled" if is_sampled(run_id, self._config.store.sample) else "")
