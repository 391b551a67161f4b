"""The shape tier: a run with its structure kept and its content gone. docs/shape.md says what that means.

Invariants:
- Nothing is copied from the original but plain keys, hosts, times, and protocol or configured values at their places.
- The shape of a shape is the same shape.
- A request and its shape have the same structure, so either one matches in a replay.
"""

from samerun_cassettes.shape.runs import shaped

__all__ = ["shaped"]
