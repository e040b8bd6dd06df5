"""Charts in the reports' style, as inline SVG."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from grounded_decision.explain.reports.page import Html, element

# These stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#007a5a", "#c8401e"
INK, GREY = "#1c2530", "#a3adb8"

HALF_WIDTH, FULL_WIDTH = 5.2, 10.8
# A chart takes about a tenth of a second to draw.
MOST_CHARTED_SEGMENTS = 12

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "report",  # The same data then gives the same bytes.
    "text.color": INK,
    "text.parse_math": False,  # A segment called $5 to $10 is not a formula.
    "text.usetex": False,
    "xtick.color": "#55616e",
    "ytick.color": "#55616e",
}


def chart(
    title: str,
    caption: str,
    draw: Callable[[Axes], object],
    *,
    width: float = HALF_WIDTH,
    height: float = 3.1,
) -> Html:
    """Calls `draw` on fresh axes. Sizes are in inches; the page scales the result to fit."""
    svg = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, and has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=unsigned)
    markup = svg.getvalue()
    # Group ids would repeat from chart to chart, and nothing refers to them.
    markup = re.sub(r'<g id="[^"]*"', "<g", markup[markup.index("<svg") :])
    return element("figure", element("h3", title), Html(markup), element("figcaption", caption))


def percent_ticks() -> FuncFormatter:
    """For `axes.yaxis.set_major_formatter`, on an axis of shares."""
    return FuncFormatter(lambda share, _: f"{100 * share:g}%")
