"""The `replay` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from worker.cli.monitor_options import MILLISECOND, MonitorOptions
from worker.cli.options import Actions, Columns, Duration, Encoding
from worker.cli.params_files import Model, ParamsFiles, load_models
from worker.cli.terminal import activity

if TYPE_CHECKING:
    from grounded_decision.replay.result import Summary

_MOST_EVENTS = 20


def replay(
    history: Path,
    *,
    monitor: MonitorOptions,
    params: ParamsFiles | None = None,
    model: Model = None,
    outcome_delay: Duration | None = None,
    held_outcomes: bool = True,
    columns: Columns = None,
    actions: Actions = None,
    encoding: Encoding = "utf-8",
    json: Annotated[bool, Parameter(negative=())] = False,
    report: Path | None = None,
) -> None:
    """Backtest the whole loop on a history, with no Kafka.

    Parameters
    ----------
    history
        Past cases with a timestamp each, as JSON Lines, CSV or Parquet.
    params
        The params to start from, learned on other cases. Give it once for each model. Without them
        it is a cold start, which needs --max-risk.
    outcome_delay
        How long after its case each outcome arrives. Default: at the file's outcome_at.
    held_outcomes
        Whether the loop also hears the outcomes of the cases that it holds.
    json
        Print one JSON object.
    report
        Also write an HTML page with charts to this file.
    """
    import msgspec

    from grounded_decision import replay as backtest
    from grounded_decision.atomic import write_atomically
    from grounded_decision.errors import UserError
    from grounded_decision.explain.replay import summarize
    from grounded_decision.history import read_history

    settings, policy = monitor.settings(), load_models(params) if params else None
    backtest.check_start(settings, policy)
    if report and report.resolve() in [file.resolve() for file in (history, *(params or ()))]:
        raise UserError(f"--report would overwrite {report}, which this replay reads.")
    with activity(f"Reading {history}") as doing:
        cases = read_history(
            history,
            columns=columns or {},
            actions=actions or (),
            policy=policy,
            model=model,
            weight_by=settings.weight_by,
            encoding=encoding,
            outcomes="optional",
            invalid_evidence="keep",
            parallel=True,
            progress=lambda rows: doing(f"Reading {history}: {rows:,} cases"),
        )
        result = backtest.replay(
            cases,
            settings,
            policy,
            outcome_delay_ms=None if outcome_delay is None else outcome_delay // MILLISECOND,
            held_outcomes=held_outcomes,
            with_bounds=report is not None,
            progress=lambda rows: doing(f"Replaying: {rows:,} of {len(cases):,} cases"),
        )
    summary = summarize(result)
    print(msgspec.json.encode(summary).decode() if json else _describe(summary))
    if report is not None:
        from grounded_decision.explain.reports.replay import replay_report

        write_atomically(report, replay_report(result, history.name).encode())
        if not json:
            print(f"\nWrote {report}.")


def _describe(summary: "Summary") -> str:
    from grounded_decision.explain.replay import comparison, error_rate, rate, verdict
    from grounded_decision.wording import amount, moment

    segmented = len(summary.segments) > 1
    totals = (
        f"Cases {summary.cases:,}, acts {summary.acts:,}, errors {summary.errors:,}, outcomes "
        f"{summary.outcomes:,}, alarms {summary.alarms:,}, promotions {summary.promotions:,}."
    )
    if summary.weight_by:
        acts, errors = (amount(each or 0) for each in (summary.acts_weight, summary.errors_weight))
        totals += f" By {summary.weight_by!r}: acts {acts}, errors {errors}."
    segments = [
        f"{s.name!r}: acted on {rate(s.act_rate)} of {s.cases:,} cases, error rate "
        f"{error_rate(s, s.max_risk)}, alarms {s.alarms}"
        for s in summary.segments
        if segmented
    ]
    events = [
        f"{moment(e.at_ms)}  {e.kind:9}  {f'{e.segment!r}: ' if segmented else ''}{e.detail}"
        for e in summary.events[:_MOST_EVENTS]
    ]
    if more := len(summary.events) - len(events):
        events.append(f"{more:,} more follow. --json lists them all.")
    blocks = ([verdict(summary), *comparison(summary), totals], segments, events, summary.notes)
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)
