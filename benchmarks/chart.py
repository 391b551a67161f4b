"""The charted rows as one SVG: a panel of bars for each, on a linear scale of its own."""

from html import escape

from benchmarks.figures import number, spread

_WIDTH, _LEFT, _BARS, _LINE = 720, 130, 480, 20


def _panel(row, top):
    yield f'<text x="16" y="{top}" font-weight="600">{escape(row.work.replace("`", ""))}</text>'
    scale = _BARS / max(spread(samples)[1] for samples in row.samples.values())
    for place, peer in enumerate(sorted(row.samples, key=row.median), 1):
        y, median = top + place * _LINE, row.median(peer)
        low, high = (_LEFT + max(value, 0) * scale for value in spread(row.samples[peer]))
        colour = "#1f6feb" if peer == "samerun" else "#afb8c1"
        yield f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(peer)}</text>'
        yield f'<rect x="{_LEFT}" y="{y - 12}" width="{max(median * scale, 1):.1f}" height="14" fill="{colour}"/>'
        yield f'<path d="M{low:.1f} {y - 5}H{high:.1f}" stroke="#1f2328"/>'
        yield f'<text x="{high + 8:.1f}" y="{y}">{number(median, row.unit)} {row.unit}</text>'


def svg(rows):
    parts, top = [], 28
    for row in rows:
        if row.charted:
            parts += _panel(row, top)
            top += (len(row.samples) + 2) * _LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top + 12}" role="img"'
            ' font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
            "<title>samerun beside its peers</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            f'<text x="16" y="{top - 4}" fill="#59636e">Shorter is better. Bars are medians; lines, the spread.</text>',
            "</svg>\n",
        ]
    )
