"""An SVG bar chart of baton's ratio to the best peer."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from .results import RowResult
from .servers import BATON

WIDTH = 820
BARS_LEFT = 350
PIXELS_PER_RATIO = 160
LINE_HEIGHT = 26
TOP = 56

# A longer bar is cut and ends in a point, so that one outlier does not flatten the rest.
LONGEST_RATIO = 2.0

# Mid-tones, readable on white and on black: an image cannot know the page's background.
INK = "#768390"
AHEAD = "#2f81f7"
BEHIND = "#c9820e"


@dataclass(frozen=True)
class Bar:
    label: str
    ratio: float
    peer: str


def bars_of(results: Sequence[RowResult]) -> list[Bar]:
    return [Bar(result.row.title + ("" if server.name == BATON else f" ({server.name})"),
                ratio.median, result.best_peer.name)
            for result in results if result.row.charted for server in result.servers
            if server.kind == BATON and result.best_peer and (ratio := result.ratio(server))]


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def draw_bar(bar: Bar, y: int) -> list[str]:
    length = round(min(bar.ratio, LONGEST_RATIO) * PIXELS_PER_RATIO)
    end = "l8 9l-8 9" if bar.ratio > LONGEST_RATIO else "v18"
    colour = AHEAD if bar.ratio >= 1 else BEHIND
    return [text(BARS_LEFT - 10, y + 14, bar.label, "end"),
            f'<path d="M{BARS_LEFT} {y}h{length}{end}h-{length}z" fill="{colour}"/>',
            text(BARS_LEFT + max(length, PIXELS_PER_RATIO) + 14, y + 14,
                 f"{bar.ratio:.2f}× {bar.peer}")]


def to_svg(results: Sequence[RowResult]) -> str:
    bars = bars_of(results)
    height = TOP + len(bars) * LINE_HEIGHT + 8
    parity = BARS_LEFT + PIXELS_PER_RATIO
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        text(WIDTH / 2, 18, "baton's requests per second of server CPU, relative to the best peer",
             "middle"),
        *(part for n, bar in enumerate(bars) for part in draw_bar(bar, TOP + n * LINE_HEIGHT)),
        text(parity, TOP - 12, "1×", "middle"),
        f'<path d="M{parity} {TOP - 8}V{height - 8}" stroke="{INK}" stroke-dasharray="4 3"/>',
        "</svg>\n",
    ])
