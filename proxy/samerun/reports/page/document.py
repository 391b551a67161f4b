"""Builds the page.

Invariants:
- Recorded text reaches the page only through Jinja's escaping or the script's `textContent`, and is never a URL.
- The policy allows the one style and the one script by their hashes, and no request of any kind.
"""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from msgspec.structs import replace

from samerun.reports.page.lanes import Timeline, timeline_of
from samerun.reports.page.raw import RawBodies
from samerun.reports.page.section import Section
from samerun.reports.page.sides import Sides, sides_of
from samerun.reports.terminal import printable
from samerun_cassettes import words
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import spelling
from samerun_cassettes.conversation.overview import Overview, overview_of
from samerun_cassettes.conversation.steps import Step, steps_of
from samerun_cassettes.privacy import credentials

# Characters that the calls of one page share. Each text is cut at its share, within the bounds that follow.
_RAW = (32_000_000, 4_000, 1_000_000)
_READ = (4_000_000, 1_000, 50_000)
_FIRST_CHARACTERS = 420
_FIRST_LINES = 6
_SHARED = {"process": "shared by its process", "overlap": "had no run id"}


class _Run(NamedTuple):
    steps: list[Step]
    overview: Overview
    timeline: Timeline | None
    ingress: Step | None
    raw: dict[int, int]  # each step's number in the pack; the ingress is step 0
    origins: dict[int, str]  # of the steps that are not simply this run's own


class _Shown(NamedTuple):
    id: str
    section: Section
    run: _Run | None
    drift: dict[tuple[int, str], list[Sides]]


def _share(budget: tuple[int, int, int], calls: int) -> int:
    whole, least, most = budget
    return max(least, min(most, whole // max(calls, 1)))


def _run(section: Section, config: Config, bodies: RawBodies) -> _Run | None:
    cassette = section.cassette
    if cassette is None:
        return None
    steps, raw, origins, ingress = steps_of(cassette.calls, config, cassette.run.tier), {}, {}, None
    for step, call in zip(steps, cassette.calls, strict=True):
        name = step.number if step.kind == "model" else step.host
        raw[step.number] = bodies.add(call, step.follows or name, name)
        if call.shared or call.turn:
            origins[step.number] = _SHARED.get(call.shared) or f"earlier turn {call.turn}"
    if cassette.outcome and cassette.outcome.ingress:
        (ingress,) = steps_of([cassette.outcome.ingress], config)
        raw[0] = bodies.add(cassette.outcome.ingress, 0, 0)
    timeline = timeline_of(cassette.calls, steps, section.divergence) if steps else None
    return _Run(steps, overview_of(cassette, steps), timeline, ingress, raw, origins)


def _drift(section: Section) -> dict[tuple[int, str], list[Sides]]:
    by_step: dict[tuple[int, str], list[Sides]] = {}
    for step, host, difference in section.differences:
        by_step.setdefault((step, host), []).append(sides_of(difference))
    return by_step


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
    """Spells out the characters that would be unseen, reorder the text, or not encode. page.js does the same."""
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
    environment.globals.update(spelling=spelling, clip=words.clip, counted=words.counted)
    return environment.get_template("page.html")


def _asset(name: str) -> tuple[Markup, str]:
    text = files(__package__).joinpath("templates", name).read_text("utf-8")
    return Markup(text), f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render(
    title: str,
    summary: Sequence[str],
    sections: Sequence[Section],
    config: Config,
    table: Sequence[Sequence[str]] = (),
) -> bytes:
    """The page, in UTF-8. The table's first row is its header. Sections that are not ok come first."""
    sections = [replace(one, cassette=one.cassette and credentials.shown(one.cassette, config)) for one in sections]
    calls = sum(len(section.cassette.calls) for section in sections if section.cassette)
    bodies = RawBodies(_share(_RAW, calls))
    shown = [
        _Shown(f"run{number}-" if len(sections) > 1 else "", section, _run(section, config, bodies), _drift(section))
        for number, section in enumerate(sorted(sections, key=lambda section: section.ok is not False), 1)
    ]
    (style, style_hash), (script, script_hash) = _asset("page.css"), _asset("page.js")
    policy = (
        f"default-src 'none'; style-src {style_hash}; script-src {script_hash}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    page = _template().render(
        folded=partial(_folded, most=_share(_READ, calls)),
        title=title,
        summary=summary,
        table=table,
        shown=shown,
        ids={one.section.name: one.id for one in reversed(shown)},
        raw=Markup(bodies.finish()),
        policy=Markup(policy),
        style=style,
        script=script,
    )
    return page.encode()
