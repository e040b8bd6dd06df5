"""The charts of the learner's report."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from grounded_decision.cases.table import Bools, Floats
from grounded_decision.explain.reports.charts import BLUE, GREY, INK, ORANGE, RED, percent_ticks
from grounded_decision.learn.run import LearningRun

# The p-value axis ends this many powers of ten below the lowest level, so that both stay legible.
_DECADES_BELOW_LEVEL = 6
# Past this many points, one is drawn for each cell of a grid, which keeps the page small.
_MOST_POINTS = 300
_CELLS = 70


def draw_tests(run: LearningRun, axes: Axes) -> None:
    candidates, tests = run.candidates, run.candidates.tests
    log_p = candidates.log_p_values[tests.indices] / math.log(10)
    # Bonferroni's tests have no order of their own, and read best by p-value.
    is_unordered = run.learned.procedure == "bonferroni"
    order = np.argsort(log_p, kind="stable") if is_unordered else np.arange(len(log_p))
    log_p, levels, passed = log_p[order], tests.levels[order], tests.certified[order]
    tested = levels > 0
    floor = math.floor(math.log10(levels[tested].min())) - _DECADES_BELOW_LEVEL
    places, heights = np.arange(1.0, len(log_p) + 1), np.maximum(log_p, floor)

    axes.set(
        xlim=(-0.02 * len(places), 1.02 * len(places) + 0.5),
        ylim=(floor - 0.5, 0.5),
        ylabel="p-value",
    )
    axes.set_xlabel("Settings, by p-value" if is_unordered else "Settings, in the order tested")
    _points(axes, places, heights, ~tested, GREY, "not reached")
    _points(axes, places, heights, passed, BLUE, "passed")
    _points(axes, places, heights, tested & ~passed, RED, "failed", marker="X", size=6)
    chosen = tests.indices[order] == run.chosen
    _choice(axes, places[chosen], heights[chosen])
    steps = np.log10(levels[tested])
    line = np.r_[0, places[tested], len(places) + 1], np.r_[steps[0], steps, steps[-1]]
    axes.plot(*line, "--", color=INK, linewidth=1, drawstyle="steps-post", label="level")

    def power(exponent: float, _: int) -> str:
        value = f"{10.0**exponent:g}" if exponent > -4 else f"1e{exponent:.0f}"
        return f"\u2264 {value}" if exponent == floor else value

    axes.set_yticks([*range(0, floor + 1, -max(2, -floor // 5)), floor])
    axes.yaxis.set_major_formatter(FuncFormatter(power))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _legend(axes)


def draw_trade_off(run: LearningRun, axes: Axes) -> None:
    candidates, target = run.candidates, run.learned.target
    act_rates = candidates.acts / max(run.learned.risk_split.cases, 1)
    error_rates = candidates.error_rates
    acting = candidates.acts > 0
    # Settings that act on a handful of cases can err on all of them, and must not set the scale.
    busy = candidates.acts >= candidates.acts.max() / 10
    top = 1.15 * max(1.3 * target.max_risk, error_rates[busy].max())

    axes.set(xlim=(0, 1.03), ylim=(-0.02 * top, top), xlabel="Cases acted on")
    label = "Wrong acts, of all cases" if target.counts_holds else "Acts that are wrong"
    axes.set_ylabel(label + ", by weight" * bool(run.learned.weights))
    _points(
        axes, act_rates, error_rates, acting & ~candidates.certified, GREY, "not certified", size=3
    )
    _points(axes, act_rates, error_rates, candidates.certified, BLUE, "certified")
    chosen = [] if run.chosen is None else [run.chosen]
    _choice(axes, act_rates[chosen], error_rates[chosen])
    axes.axhline(target.max_risk, linestyle="--", color=INK, linewidth=1, label="highest allowed")
    axes.xaxis.set_major_formatter(percent_ticks())
    axes.yaxis.set_major_formatter(percent_ticks())
    _legend(axes)


def _points(
    axes: Axes,
    x: Floats,
    y: Floats,
    shown: Bools,
    colour: str,
    label: str,
    *,
    marker: str = "o",
    size: float = 4.5,
) -> None:
    if not shown.any():
        return
    x, y = x[shown], y[shown]
    if len(x) > _MOST_POINTS:
        across = np.round(_CELLS * x / np.ptp(axes.get_xlim()))
        up = np.round(_CELLS * y / np.ptp(axes.get_ylim()))
        _, kept = np.unique([across, up], axis=1, return_index=True)
        x, y = x[kept], y[kept]
    axes.plot(x, y, marker, color=colour, ms=size, markeredgewidth=0, label=label)


def _choice(axes: Axes, x: Floats, y: Floats) -> None:
    if len(x):
        axes.plot(x, y, "*", color=ORANGE, markeredgecolor=INK, mew=0.7, ms=13, label="chosen")


def _legend(axes: Axes) -> None:
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=5,
        borderaxespad=0.2,
        borderpad=0,
        columnspacing=1,
        handlelength=1.4,
        handletextpad=0.3,
    )
