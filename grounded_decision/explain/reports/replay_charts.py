"""The charts of a replay: error rate and act rate over time, with alarms and promotions marked.

The time axis gives each case the same width. A quiet year then cannot outweigh a busy week.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.explain.replay import has_one_target
from grounded_decision.explain.reports.charts import BLUE, GREEN, INK, ORANGE, RED, percent_ticks
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS
from grounded_decision.policy.models import Models
from grounded_decision.replay import Replay

# A rate from fewer trials is mostly noise, and is left as a gap.
_FEWEST_TRIALS = 30
_UPPER, _LOWER = "#7b8794", "#8e44ad"


@dataclass(frozen=True, slots=True)
class Series:
    """A rate over consecutive stretches of the history, whose edges are row numbers."""

    edges: Ints
    rate: Floats

    @property
    def peak(self) -> float:
        return float(np.nan_to_num(self.rate).max(initial=0))

    def draw(self, axes: Axes, colour: str, label: str, *, fill: bool = True) -> None:
        values = np.append(self.rate, self.rate[-1])
        axes.step(self.edges, values, where="post", color=colour, linewidth=1.8, label=label)
        if fill:
            axes.fill_between(self.edges, values, step="post", color=colour, alpha=0.1, linewidth=0)


class Timeline:
    """One segment of a replay, or with None all its cases."""

    def __init__(self, replay: Replay, index: int | None) -> None:
        self._replay, self._index, self._times = replay, index, replay.history.timestamp_ms
        everything = np.arange(len(replay.history))
        self._rows: Ints = everything if index is None else np.flatnonzero(replay.segment == index)
        self._name = name = None if index is None else replay.summary.segments[index].name
        # Each with the first row that was decided after it.
        self._events = [
            (event.kind, int(np.searchsorted(self._times, event.at_ms)))
            for event in replay.summary.events
            if name in (None, event.segment)
        ]
        self._holds = self._find_holds()
        self._errors = self._error_rate(replay.acted, self._holds)
        frozen = replay.frozen_acted
        self._frozen_errors = None if frozen is None else self._error_rate(frozen, [])

    def errors(self, axes: Axes, *, closed: bool = True, frozen: bool = True) -> None:
        replay, name = self._replay, self._name
        target = (replay.target if name is None else replay.target_of(name)).max_risk
        if frozen and self._frozen_errors:
            self._frozen_errors.draw(axes, ORANGE, "Frozen params", fill=not closed)
        if closed:
            self._errors.draw(axes, BLUE, "Closed loop")
        if name is not None or has_one_target(replay.summary):
            axes.axhline(target, color=INK, linestyle="--", linewidth=1, label="Target")
        else:
            target = 0
        if closed:
            self._draw_bounds(axes)
            self._draw_events(axes)
        peak = max(series.peak for series in (self._errors, self._frozen_errors) if series)
        self._finish(axes, min(1.08 * max(peak, 2.5 * target, 1e-6), 1.02), legend_rows=2)

    def acts(self, axes: Axes, *, closed: bool = True, frozen: bool = True) -> None:
        replay = self._replay
        if frozen and replay.frozen_acted is not None:
            self._act_rate(replay.frozen_acted, []).draw(
                axes, ORANGE, "Frozen params", fill=not closed
            )
        if closed:
            self._act_rate(replay.acted, self._holds).draw(axes, BLUE, "Closed loop")
            self._draw_events(axes)
        self._finish(axes, 1.08, legend_rows=2 if closed and frozen else 1)

    def steering(self, axes: Axes, figure: str) -> None:
        """Draws one field of the segment's steering status."""
        replay, index = self._replay, self._index or 0
        rows = np.searchsorted(self._times, [point.at_ms for point in replay.bounds])
        values = np.array(
            [getattr(at.steering[index], figure, None) for at in replay.bounds], float
        )
        if figure == "cutoff":
            # A cut-off that allows nothing lies below every score, by any amount.
            values = values.clip(np.nanmin(replay.history.cases.column("label_score")))
            if (best := replay.summary.segments[index].best_fixed_cutoff) is not None:
                axes.axhline(best, color=ORANGE, linewidth=1.4, label="Best fixed, in hindsight")
        else:
            axes.axhline(0, color=INK, linewidth=0.8)
        axes.step(rows, values, where="post", color=BLUE, linewidth=1.4, label="Steering")
        self._draw_events(axes)
        if figure == "share_held":
            axes.yaxis.set_major_formatter(percent_ticks())
        self._label_time_and_lines(axes, legend_rows=1)

    def _find_holds(self) -> list[tuple[int, int]]:
        """From an alarm, or a start without a certificate, to the promotion that ends it."""
        replay, holds = self._replay, []
        if self._name is None:
            return []
        first = Models.of(replay.initial).segments[self._name].values() if replay.initial else ()
        since = None if any(learned.certified for learned in first) else 0
        for kind, row in [*self._events, ("promotion", len(self._times))]:
            if kind == "alarm" and replay.settings.alarm_holds():
                since = row
            elif kind == "promotion" and since is not None:
                holds.append((since, row))
                since = None
        return holds

    def _error_rate(self, acted: Bools, holds: list[tuple[int, int]]) -> Series:
        starts = self._starts(min(len(self._rows) // 400, 60), holds)
        errors, trials = self._replay.errors_and_trials(acted, self._rows, starts)
        mean_weight = self._replay.weights[self._rows].mean() or 1
        return self._series(starts, errors / mean_weight, trials / mean_weight)

    def _act_rate(self, acted: Bools, holds: list[tuple[int, int]]) -> Series:
        starts = self._starts(min(len(self._rows) // 150, 120), holds)
        acts = np.add.reduceat(acted[self._rows], starts, dtype=np.int64)
        return self._series(starts, acts, np.diff(starts, append=len(self._rows)))

    def _starts(self, stretches: int, holds: list[tuple[int, int]]) -> Ints:
        """Stretches of about equal size, none of which straddles the edge of a hold."""
        count = len(self._rows)
        cuts = np.unique([0, count, *np.searchsorted(self._rows, np.ravel(holds))])
        parts = np.maximum(np.rint(np.diff(cuts) * stretches / count), 1).astype(np.int64)
        return np.concatenate(
            [
                np.linspace(cuts[i], cuts[i + 1], parts[i], endpoint=False).astype(np.int64)
                for i in range(len(parts))
            ]
        )

    def _series(self, starts: Ints, hits: Ints | Floats, trials: Ints | Floats) -> Series:
        rate = hits / np.maximum(trials, 1)
        rate[trials < min(_FEWEST_TRIALS, len(self._rows))] = np.nan
        return Series(np.append(self._rows[starts], self._rows[-1] + 1), rate)

    def _draw_bounds(self, axes: Axes) -> None:
        if self._index is None:
            return
        bounds = self._replay.bounds
        rows = np.searchsorted(self._times, [point.at_ms for point in bounds])
        style: dict[str, Any] = {"where": "post", "linewidth": 0.9}
        upper = [point.upper[self._index] for point in bounds]
        axes.step(rows, upper, color=_UPPER, label="Upper bound", **style)
        lower = [point.lower[self._index] or np.nan for point in bounds]
        axes.step(rows, lower, color=_LOWER, label="Lower bound", **style)

    def _draw_events(self, axes: Axes) -> None:
        for kind, marker, colour in (("alarm", "v", RED), ("promotion", "^", GREEN)):
            if rows := [row for what, row in self._events if what == kind]:
                style: dict[str, Any] = {"color": colour, "transform": axes.get_xaxis_transform()}
                axes.vlines(rows, 0, 1, linewidth=0.7, alpha=0.45, zorder=1, **style)
                top, label = np.ones(len(rows)), kind.title()
                axes.scatter(rows, top, 34, marker=marker, clip_on=False, label=label, **style)
        for hold in self._holds:
            axes.axvspan(*hold, color=RED, alpha=0.08, linewidth=0, label="All held")

    def _finish(self, axes: Axes, top: float, legend_rows: int) -> None:
        axes.set_ylim(-top / 100, top)
        axes.yaxis.set_major_formatter(percent_ticks())
        self._label_time_and_lines(axes, legend_rows)

    def _label_time_and_lines(self, axes: Axes, legend_rows: int) -> None:
        times = self._times
        axes.set_xlim(0, len(times))
        ticks = np.linspace(0, len(times) - 1, 5).astype(np.int64)
        axes.set_xticks(ticks, _time_labels(times[ticks].tolist()))
        handles, labels = axes.get_legend_handles_labels()
        once = dict(zip(labels, handles, strict=True))
        # A fixed strip for the legend keeps charts that stand side by side the same height.
        axes.set_title(" ", pad=14 * legend_rows - 2)
        axes.legend(
            once.values(),
            once,
            loc="lower left",
            bbox_to_anchor=(-0.35 / axes.figure.bbox.width * axes.figure.dpi, 1.03),
            ncols=4,
            borderaxespad=0,
            columnspacing=1.1,
            handletextpad=0.5,
            handlelength=1.5,
        ).set_in_layout(False)


def _time_labels(times_ms: list[int]) -> list[str]:
    span = times_ms[-1] - times_ms[0]
    form = "%Y-%m-%d" if span > 20 * DAY_MS else "%d %b %H:%M" if span > HOUR_MS else "%H:%M:%S"
    return [datetime.fromtimestamp(time // 1000, UTC).strftime(form) for time in times_ms]
