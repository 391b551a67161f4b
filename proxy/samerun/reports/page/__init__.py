"""The page: runs and their verdicts as one HTML file that needs no network and no server."""

from samerun.reports.page.document import render
from samerun.reports.page.section import Section, sections_of

__all__ = ["Section", "render", "sections_of"]
