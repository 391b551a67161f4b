"""Whether a run failed, and whether it is kept. Nothing here reads a clock or does I/O."""

import hashlib

from samerun_cassettes.config import Config
from samerun_cassettes.model import Call, Kept, Request
from samerun_cassettes.privacy import tiers


def is_sampled(run_id: str, rate: float) -> bool:
    """The same on every replica, and a higher rate keeps all that a lower one does."""
    return int.from_bytes(hashlib.sha256(run_id.encode(errors="replace")).digest()[:6]) < rate * (1 << 48)


class Tally:
    """What the policy needs to know of one run."""

    def __init__(self, config: Config) -> None:
        self.tier = tiers.RunTier(config)
        self.calls = 0
        self.wanted: Kept = ""  # a reason to keep the run however it ends
        self._config = config
        self._last: dict[str, tuple[int, bool]] = {}

    def add(self, step: int, call: Call) -> None:
        request = call.request
        host, status = request.host, call.response.status if call.response else None
        self.tier.asked(request)
        self.calls += 1
        self._last[host] = max(self._last.get(host, (0, False)), (step, call.failed))
        self.saw(request, status)

    def saw(self, request: Request, status: int | None) -> None:
        """Applies `keep_if`, which alone sees skipped calls too: an error report is a reason to keep a run."""
        if any(rule.status in (None, status) for rule in self._config.keep_rules(request)):
            self.wanted = self.wanted or "keep_if"

    @property
    def _has_failed_call(self) -> bool:
        return any(failed for _, failed in self._last.values())

    def failed(self, seen: bool | None) -> bool | None:
        """`seen` is what an exit code, an ingress answer or a report said. Good calls alone prove no success."""
        return True if seen is None and self._has_failed_call else seen

    def reason(self, run_id: str, failed: bool | None) -> Kept:
        """Why the run is kept; empty if it is not."""
        if not tiers.may_store(self.tier.current):
            return ""
        if failed:
            return "failed"
        if failed is False and self._has_failed_call:
            return "failed-call"
        return self.wanted or ("sampled" if is_sampled(run_id, self._config.store.sample) else "")
