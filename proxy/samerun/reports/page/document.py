"""Builds the page.

Invariants:
- Recorded text reaches the page only through Jinja's escaping or the script's `textContent`, and is never a URL.
- The policy allows the one style and the one script by their hashes, and no request of any kind.
"""

import base64
import hashlib
import shlex
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from samerun.reports.findings import Finding
from samerun.reports.page.raw import RawBodies
from samerun.reports.page.runs import PageRun, run_of
from samerun.reports.page.section import MOST_RUNS, Section
from samerun.reports.page.sides import sides_of
from samerun.reports.report import CassetteReport
from samerun.reports.terminal import printable
from samerun_cassettes import words
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import spelling
from samerun_cassettes.model import Cassette
from samerun_cassettes.privacy import credentials

# Characters that the calls of one page share. Each text is cut at its share, within the bounds that follow.
_RAW = (32_000_000, 4_000, 1_000_000)
_READ = (4_000_000, 1_000, 50_000)
_FIRST_CHARACTERS = 420
_FIRST_LINES = 6


class _Shown(NamedTuple):
    id: str  # the start of every id in its section
    report: CassetteReport
    cassette: Cassette | None
    run: PageRun | None
    is_left_out: bool


def _share(budget: tuple[int, int, int], calls: int) -> int:
    whole, least, most = budget
    return max(least, min(most, whole // max(calls, 1)))


def _folded(text: str, most: int) -> tuple[str, str, int]:
    """The start of a text, the rest that opens on a click, and how many characters the page leaves out."""
    text = text.strip("\n")
    start = "\n".join(text[:_FIRST_CHARACTERS].split("\n")[:_FIRST_LINES])
    if len(text) - len(start) < 80:
        return text, "", 0
    end = max(start.rfind(" "), start.rfind("\n"), start.rfind(",")) + 1
    end = end if end > max(len(start) - 40, 0) else len(start)
    return text[:end], text[end:most], max(len(text) - most, 0)


def _visible(value: Any) -> Any:
    """Spells out the characters that would be unseen, reorder the text, or not encode. raw.js does the same."""
    if type(value) is not str:
        return value
    return printable(value.replace("\r\n", "\n"))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("samerun.reports.page"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["sides"] = sides_of
    environment.filters["shell"] = shlex.join
    environment.globals.update(spelling=spelling, clip=words.clip, counted=words.counted)
    return environment.get_template("page.html")


def _asset(*names: str) -> tuple[Markup, str]:
    text = "\n".join(files(__package__).joinpath("templates", name).read_text("utf-8") for name in names)
    return Markup(text), f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render(
    title: str, summary: Sequence[str], sections: Sequence[Section], config: Config, findings: Sequence[Finding] = ()
) -> bytes:
    """The page, in UTF-8. Sections that are not ok come first."""
    calls = sum(len(section.cassette.calls) for section in sections if section.cassette)
    bodies, shown = RawBodies(_share(_RAW, calls)), []
    for number, (report, cassette, is_left_out) in enumerate(sorted(sections, key=lambda one: one.report.ok), 1):
        cassette = cassette and credentials.shown(cassette, config)
        run = run_of(report, cassette, config, bodies) if cassette else None
        shown.append(_Shown(f"run{number}-" if len(sections) > 1 else "", report, cassette, run, is_left_out))
    (style, style_hash), (script, script_hash) = _asset("page.css"), _asset("raw.js", "keys.js", "search.js")
    policy = (
        f"default-src 'none'; style-src {style_hash}; script-src {script_hash}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    page = _template().render(
        folded=partial(_folded, most=_share(_READ, calls)),
        title=title,
        summary=summary,
        findings=findings,
        shown=shown,
        most_runs=MOST_RUNS,
        ids={one.report.path: one.id for one in reversed(shown)},
        raw=Markup(bodies.finish()),
        policy=Markup(policy),
        style=style,
        script=script,
    )
    return page.encode()
