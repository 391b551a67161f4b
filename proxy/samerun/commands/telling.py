"""Prints the result of a replay in the foreground, whose divergence is printed as soon as it is found."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the agent starts before these are imported
    from samerun.reports.result import Result
    from samerun_cassettes.matching.divergence import Divergence


class Teller:
    def __init__(self) -> None:
        self._told: Divergence | None = None

    def diverged(self, found: "Divergence") -> None:
        from samerun.reports.result_text import print_divergence

        self._told = found
        print_divergence(found)

    def ended(self, result: "Result") -> None:
        from samerun.reports.result_text import print_result

        print_result(result, with_divergence=result.divergence != self._told)
