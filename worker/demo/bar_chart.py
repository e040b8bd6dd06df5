"""A chart of shares in block characters, one column for each bar."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

# From empty to full, and then the shading.
_BLOCKS, _ASCII_BLOCKS = " ▁▂▃▄▅▆▇█░", " ___===##:"
_STEPS = 8
_AXIS_WIDTH = 6


@dataclass(frozen=True)
class Bar:
    share: float
    style: str
    # A further share on top, in yellow.
    shaded: float = 0.0


def bar_chart(
    bars: Sequence[Bar], least_top: float, width: int, height: int, ascii_only: bool
) -> Iterator[Text]:
    """Of the last bars that fit."""
    bars, blocks = bars[_AXIS_WIDTH - width :], _ASCII_BLOCKS if ascii_only else _BLOCKS
    top = max([least_top, *(bar.share for bar in bars)])
    for row in reversed(range(height)):
        label = f"{top:.0%}" if row == height - 1 else "" if row else "0%"
        line = Text.assemble((f"{label:>{_AXIS_WIDTH - 1}} ", "dim"))
        for bar in bars:
            filled = math.ceil(bar.share / top * height * _STEPS) - row * _STEPS
            reaches_the_middle = (bar.share + bar.shaded) / top * height > row + 0.5
            if filled < _STEPS / 2 and reaches_the_middle:
                line.append(blocks[-1], "yellow")
            else:
                line.append(blocks[min(max(filled, 0), _STEPS)], bar.style)
        yield line
