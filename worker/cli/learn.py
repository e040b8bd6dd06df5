"""The `learn` command."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from grounded_decision.atomic import write_atomically
from grounded_decision.cases.schema import MODEL
from grounded_decision.errors import UserError
from grounded_decision.policy.target import Procedure, RiskMeasure, RiskTarget
from worker.cli.options import Actions, Columns, Encoding, MaxRisk, Share
from worker.cli.terminal import activity

if TYPE_CHECKING:
    from grounded_decision.cases.table import History

_NOTHING_CERTIFIED = 2


def learn(
    history: Path,
    *,
    max_risk: MaxRisk,
    confidence: Share = 0.95,
    output: Annotated[Path, Parameter(alias="-o")] = Path("params.json"),
    report: Path | None = None,
    columns: Columns = None,
    actions: Actions = None,
    encoding: Encoding = "utf-8",
    segment_by: Annotated[str | None, Parameter(metavar="FIELD")] = None,
    cluster_by: Annotated[str | None, Parameter(metavar="FIELD")] = None,
    weight_by: Annotated[str | None, Parameter(metavar="FIELD")] = None,
    weight_cap: Annotated[float | None, Parameter(metavar="N")] = None,
    model: Annotated[str | None, Parameter(metavar="NAME")] = None,
    missing_at_random: Annotated[bool, Parameter(negative=())] = False,
    measure: RiskMeasure = RiskMeasure.ERROR_RATE_AMONG_ACTS,
    recipe: Literal["wide", "classic"] = "wide",
    procedure: Procedure = "fixed_sequence",
    decision_lines: int = 0,
    seed: int = 0,
) -> int:
    """Certify settings from a history of decisions. Exits with 2 if none can be certified.

    Parameters
    ----------
    history
        Past cases with their outcomes, as JSON Lines, CSV or Parquet.
    max_risk
        The highest error rate to allow, such as 0.05, 5% or 10bp. Or one for each action, such as
        allow=0.1%,decline=20%.
    confidence
        How sure the certificate must be.
    output
        Where to write the params.
    report
        Also write an HTML page with the certificate and its charts.
    segment_by
        Certify each value of this column, or of proposed_action, separately.
    cluster_by
        Keep one case for each value of this column, such as a card or a ring.
    weight_by
        Bound the wrong acts' share of this column, such as an amount, in place of their number.
    weight_cap
        Hold any heavier case. By default it is a high quantile of the weights.
    model
        The model whose scores these are. With a column `model`, only its rows are used.
    missing_at_random
        Leave out cases with no outcome, since chance alone decided which have one. Otherwise they
        count as wrong.
    measure
        Divide wrong acts by all acts, or by all cases.
    recipe
        How the history is split and which settings are tried.
    procedure
        How the settings are tested.
    decision_lines
        How many quantiles of p_hat to try in place of each case's p_threshold.
    seed
        Fixes the split. Trying seeds until one certifies voids the guarantee.
    """
    from grounded_decision.gate import invalid_evidence
    from grounded_decision.history import read_history
    from grounded_decision.learn.recipe import as_recipe
    from grounded_decision.learn.segments import policy_run

    target = (
        {action: RiskTarget(share, confidence, measure) for action, share in max_risk.items()}
        if isinstance(max_risk, dict)
        else RiskTarget(max_risk, confidence, measure)
    )
    steps = replace(as_recipe(recipe), procedure=procedure, decision_lines=decision_lines)
    _check_outputs(history, [output, report] if report else [output])
    # A column named `model` may hold the score, say.
    taken = {name.lower() for field, name in (columns or {}).items() if field != MODEL}
    with activity(f"Reading {history}") as doing:
        read: Callable[..., History] = partial(
            read_history,
            history,
            columns=columns,
            fields=[field for field in (segment_by, cluster_by) if field],
            optional_fields=[MODEL] if model or MODEL not in taken else [],
            actions=actions or (),
            encoding=encoding,
            times="if readable",
            parallel=True,
            progress=lambda rows: doing(f"Reading {history}: {rows:,} cases"),
        )
        # A pipe cannot be read again.
        if model is None and (history.is_file() or history.is_dir()):
            read = partial(_without_unreadable_models, read)
        # A refund or a blank amount is an ordinary row, which is held and counted.
        cases = read(weight_by=weight_by, invalid_evidence="keep" if weight_by else "refuse")
        if weight_by and invalid_evidence(cases.cases).any():
            read()  # Any other fault is refused, with its line.
        doing(f"Testing settings on {len(cases):,} cases")
        learn_for = partial(
            policy_run,
            cases,
            recipe=steps,
            seed=seed,
            segment_by=segment_by,
            cluster_by=cluster_by,
            missing_at_random=missing_at_random,
            weight_by=weight_by,
            weight_cap=weight_cap,
            model=model,
        )
        run = learn_for(target)
        saving = run.policy.certified or _holds_nothing_of_value(output)
        if saving:
            run.policy.save(output)
        if report:
            from grounded_decision.explain.reports.learning import learning_report

            doing(f"Drawing {report}")
            page = learning_report(run, run.history.cases, history.name, learn_for)
            write_atomically(report, page.encode())

    notes = [f"Wrote {output}." if saving else f"Nothing was certified, so {output} is unchanged."]
    print(*notes, *([f"Wrote {report}."] if report else []), sep="\n", file=sys.stderr)
    print(*run.policy.explain(), *run.notes, sep="\n")
    return 0 if run.policy.certified else _NOTHING_CERTIFIED


def _without_unreadable_models(read: Callable[..., "History"], **options: object) -> "History":
    """Without --model that column is read only for a warning, so its faults stop nothing."""
    try:
        return read(**options)
    except UserError as error:
        if MODEL not in str(error).lower():
            raise
    return read(optional_fields=[], **options)


def _check_outputs(history: Path, outputs: list[Path]) -> None:
    taken = {history.resolve(): "the history"}
    for path in outputs:
        if path.resolve() in taken:
            raise UserError(f"Writing {path} would replace {taken[path.resolve()]}.")
        if not path.parent.is_dir():
            raise UserError(f"Cannot write {path}: there is no folder {path.parent}.")
        taken[path.resolve()] = "the params"


def _holds_nothing_of_value(path: Path) -> bool:
    from grounded_decision.policy.policy import Policy

    try:
        return not path.is_file() or not Policy.load(path).certified
    except UserError:
        return False  # It may be certified params in a newer format.
