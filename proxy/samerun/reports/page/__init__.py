"""The page: runs and their verdicts as one HTML file that needs no network and no server."""

from samerun.reports.page.document import render
from samerun.reports.page.section import Section

__all__ = ["Section", "render"]
