"""`status` and `params list` for a terminal. Whatever users wrote is shown as plain text."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.table import Table

from grounded_decision.loop.control.versions import Version
from grounded_decision.wording import amount, exact_percent, percent
from worker.operator.overview import TOTALS, Overview
from worker.topics.control import versions_in_words


def printable(text: str) -> str:
    """Control characters as escapes, so that they cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def show_overview(overview: Overview) -> None:
    console, view = _console(), overview.to_dict()
    console.print(f"{overview.app}: params {_versions(view)}", style="bold")
    console.print("Since the start: " + ", ".join(f"{view[name]:,} {name}" for name in TOTALS))
    if monitor := overview.monitor:
        if monitor.weight_by:
            console.print(
                f"Error rates are by {printable(monitor.weight_by)}: "
                f"{amount(monitor.acts_weight or 0)} acted on, "
                f"{amount(monitor.errors_weight or 0)} of it in error."
            )
        console.print(
            f"Not settled yet: {monitor.pending_cases:,} cases. Outcomes that came late: "
            f"{monitor.late_outcomes:,}; that found no case: {monitor.unmatched_outcomes:,}."
        )
    console.print("Lag: " + ", ".join(f"{topic} {lag:,}" for topic, lag in overview.lag.items()))

    shares = ("act_rate", "label_coverage")
    titles: tuple[str, ...] = (
        "State",
        "Risk",
        "Target",
        "Seen",
        "Lower",
        "Upper",
        "Acts",
        "Labels",
        "Range",
    )
    segment_by = view.get("segment_by")
    rows = [
        [
            *([segment["name"]] if segment_by else []),
            *(segment[name].replace("_", " ") for name in ("phase", "risk_status")),
            exact_percent(target) if (target := segment["target"]) else "-",
            *(
                _percent(segment[name], target)
                for name in ("observed", "lower_bound", "upper_bound")
            ),
            *(_percent(segment[name]) for name in shares),
            " to ".join(_percent(end, target) for end in segment["error_rate_range"] or [None]),
        ]
        for segment in view["segments"]
    ]
    _table(console, [segment_by, *titles] if segment_by else titles, rows)

    rows = [
        [*([segment["name"]] if segment_by else []), *_steering(steering, view.get("weight_by"))]
        for segment in view["segments"]
        if (steering := segment["steering"])
    ]
    titles = ("Error budget", "Cut-off", "Held by steering", "Held in all", "Forecast")
    _table(console, [segment_by, *titles] if segment_by else titles, rows)

    notes = list(view["notes"])
    for segment in view["segments"]:
        prefix = f"{segment['name']}: " if segment_by else ""
        notes += [prefix + note for note in segment["notes"]]
    if notes:
        console.print()
    for note in notes:
        console.print("- " + printable(note))

    rows = [
        [
            worker["worker"],
            worker["role"],
            worker["not_ready"] or ("ready" if worker["partitions"] else "standing by"),
            "up to date" if worker["up_to_date"] else f"BEHIND, at {worker['control_offset']}",
            _versions(worker),
        ]
        for worker in view["workers"]
    ]
    _table(console, ("Worker", "Role", "State", "Control log", "Params"), rows)


def _versions(view: dict[str, Any]) -> str:
    return versions_in_words(view["models"]) or "none"


def _steering(steering: dict[str, Any], weight_by: str | None) -> list[str]:
    budget, cutoffs = steering["budget"], steering["cutoff_by_model"] or {"": steering["cutoff"]}
    shares = ("share_held", "share_held_in_all", "forecast_error_rate")
    return [
        f"{'+' * (budget >= 0)}{amount(budget)} in {weight_by}"
        if weight_by
        else f"{budget:+,.0f} errors",
        ", ".join(
            f"{model}: " * bool(model) + ("the params'" if cutoff is None else f"{cutoff:.4g}")
            for model, cutoff in cutoffs.items()
        ),
        *(_percent(steering[name]) for name in shares),
    ]


def show_versions(versions: list[Version]) -> None:
    console = _console()
    if not versions:
        console.print("No params have been published yet.")
    has_models = any(version.model for version in versions)
    rows = [
        [
            version.fingerprint,
            *[version.model or "(any)"] * has_models,
            datetime.fromtimestamp(version.at_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S"),
            version.by,
            _story(version),
        ]
        for version in versions
    ]
    _table(console, ("Params", *["Model"] * has_models, "When (UTC)", "By", "What"), rows)


def _story(version: Version) -> str:
    parts = [
        "awaits approval" if version.origin == "candidate" else version.origin.replace("_", " ")
    ]
    if version.segment:
        parts.append(f"for {version.segment}")
    if version.act_rate is not None:
        theirs = _percent(version.incumbent_act_rate)
        parts.append(f"acts on {_percent(version.act_rate)} against the incumbent's {theirs}")
    if not version.certified:
        parts.append("not certified")
    if version.in_force:
        parts.append("IN FORCE")
    return ", ".join(parts)


def _percent(share: float | None, target: float | None = None) -> str:
    return "-" if share is None else percent(share, target)


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console


def _table(console: Console, titles: Iterable[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        table = Table(box=None, pad_edge=False)
        for title in titles:
            table.add_column(printable(title), overflow="fold")
        for row in rows:
            table.add_row(*map(printable, row))
        console.print()
        console.print(table)
