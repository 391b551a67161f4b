"""What a row holds, and how it is printed."""

import statistics
from typing import NamedTuple

_SCALES = {"ms": 1e3, "s": 1, "kB": 1e-3, "MB": 1e-6, "x": 1}


def number(value, unit):
    scaled = value * _SCALES[unit]
    return f"{scaled:,.{0 if abs(scaled) >= 100 else 1 if abs(scaled) >= 10 else 2}f}"


def spread(samples):
    """The quartiles; of fewer than eight samples, the least and the greatest."""
    return statistics.quantiles(samples)[::2] if len(samples) >= 8 else (min(samples), max(samples))


class Target(NamedTuple):
    wanted: str
    found: str
    holds: bool


class Row(NamedTuple):
    work: str
    unit: str
    samples: dict[str, list[float]]  # by peer, in seconds or bytes
    targets: tuple[Target, ...] = ()
    charted: bool = False

    def median(self, peer):
        return statistics.median(self.samples[peer])

    def figure(self, peer):
        low, high = (number(value, self.unit) for value in spread(self.samples[peer]))
        return f"{number(self.median(peer), self.unit)} {self.unit}" + f" ({low} to {high})" * (low != high)

    def within(self, share, peer):
        """The row, with the target that samerun takes at most this share of what the peer does."""
        ours, theirs = self.median("samerun"), self.median(peer)
        found = _share(ours / theirs) if min(ours, theirs) > 0 else "not resolved"
        return self.wanting(f"≤ {_share(share)} of {peer}", found, 0 < ours <= share * theirs)

    def under(self, limit):
        """The row, with the target that samerun's figure is at most this."""
        wanted, found = f"{limit * _SCALES[self.unit]:g}", number(self.median("samerun"), self.unit)
        return self.wanting(f"≤ {wanted} {self.unit}", f"{found} {self.unit}", self.median("samerun") <= limit)

    def wanting(self, wanted, found, holds):
        return self._replace(targets=(*self.targets, Target(wanted, found, holds)))

    def markdown(self):
        others = "<br>".join(f"{peer} {self.figure(peer)}" for peer in self.samples if peer != "samerun")
        verdicts = [f"{one.wanted}: {one.found}, {'holds' if one.holds else '**falls short**'}" for one in self.targets]
        return f"| {self.work} | {self.figure('samerun')} | {others} | {'<br>'.join(verdicts)} |"


HEADING = "| Work | samerun | Beside it | Target |\n|---|---|---|---|"


def _share(ratio):
    return f"1/{1 / ratio:.3g}" if 0.001 < ratio < 0.26 else f"{ratio:.3g}"


def each(results, figure):
    """One figure out of each result of `Bench.rounds`."""
    return {peer: [figure(result) for result in rounds] for peer, rounds in results.items()}
