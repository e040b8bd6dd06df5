"""The learner's warnings. Each names a cause and a remedy."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import UNKNOWN, Bools, History
from grounded_decision.explain.certificate import listed, percent
from grounded_decision.learn.calibration import CalibrationResult
from grounded_decision.learn.run import Candidates
from grounded_decision.learn.tails import normal_quantile
from grounded_decision.policy.checks import conformal_p_value, is_usual

# With fewer right calibration cases than this, the history says little of an action by itself.
_FEW_SCORES = 10
# Scores outside [0, 1] that are rarer than this look like a scorer's error codes.
_STRAY_SHARE = 0.05


def on_history(history: History, invalid: Bools) -> Iterator[str]:
    count = len(history)
    unlabelled = history.action_was_correct == UNKNOWN
    acted = history.was_acted_on[~unlabelled]
    if (history.was_acted_on == UNKNOWN).all():
        yield (
            "was_acted_on was never given. If outcomes are known only for cases that were acted "
            "on, the certificate does not cover the rest: add was_acted_on so that this is checked."
        )
    elif (acted == 1).any() and not (acted == 0).any():
        yield (
            "Outcomes are known only for cases that were acted on, so the certificate says nothing "
            "of cases like those that were held. Label a random sample of all cases, held ones too."
        )
    if unlabelled.any():
        yield _on_missing_outcomes(history.was_acted_on[unlabelled], count)
    if held := np.count_nonzero(invalid):
        yield (
            f"{held:,} of {count:,} cases have invalid evidence (no label_score, or a value out of "
            "range) and count as held. Fix them at their source."
        )
    scores = history.cases.column("label_score")
    stray = ((scores < 0) | (scores > 1)) & ~invalid
    if 0 < (strays := np.count_nonzero(stray)) <= _STRAY_SHARE * count:
        yield (
            f"{strays:,} of {count:,} scores lie outside [0, 1], such as {scores[stray][0]:g}, and "
            "are taken as real scores. If they are error codes, remove those cases: "
            "the gate then holds such a score."
        )


def _on_missing_outcomes(was_acted_on: NDArray[np.int8], cases: int) -> str:
    missing, held = len(was_acted_on), np.count_nonzero(was_acted_on == 0)
    text = f"{missing:,} of {cases:,} cases have no outcome and count as wrong."
    if held or (was_acted_on == UNKNOWN).any():
        text += (
            f" {f'{held:,} of them were held:' if held else 'If they were held,'} label those too, "
            "or learn from a random sample of all cases and label the whole of it."
        )
    if held < missing:
        text += (
            f" If {'the others' if held else 'they'} are recent and still open, cut the history "
            "at the date up to which every outcome is in."
        )
    return f"{text} Dropping only the cases with no outcome voids the guarantee."


def on_calibration(calibration: CalibrationResult, alpha: float) -> Iterator[str]:
    kept = {action: len(scores) for action, scores in calibration.scores.items()}
    if none := [action for action, count in kept.items() if not count]:
        yield (
            f"No calibration scores for {listed(none)}: the unusual-case check passes every such "
            "case. Add history in which the action was proposed and right."
        )
    if few := [
        a for a, n in kept.items() if n and alpha and is_usual(conformal_p_value(0, n), alpha)
    ]:
        yield (
            f"Too few calibration scores for {listed(few)}: at alpha {alpha:g} the unusual-case "
            f"check can hold nothing with fewer than {math.ceil(1 / alpha) - 1:,}. Add history."
        )
    rare = [action for action, count in calibration.right_cases.items() if count < _FEW_SCORES]
    if calibration.pooled and len(kept) > 1 and rare and not (none or few):
        yield (
            f"Too few calibration scores for {listed(rare)} to judge by themselves: the "
            "certificate is an average over all actions. To bound each, segment by proposed_action."
        )


def on_failure(
    candidates: Candidates,
    *,
    cases: int,
    risk_cases: int,
    needed: int,
    level: Fraction,
    sequence: bool,
) -> Iterator[str]:
    """Why nothing was certified. `needed` is the fewest trials that can pass at `level`."""
    risk, growth = candidates.max_risk, max(cases, 1) / max(risk_cases, 1)
    if risk_cases < needed:
        yield (
            f"Too little history: certifying {percent(risk)} needs at least {needed:,} cases in "
            f"the risk part, even with no error, and it has {risk_cases:,}. Collect at least "
            f"{math.ceil(needed * growth):,} cases in all, or raise max_risk."
        )
        return
    if sequence and len(candidates.tests.indices):
        first = candidates[int(candidates.tests.indices[0])]
        yield (
            f"The first candidate in the sequence failed ({first.errors:,} wrong in "
            f"{first.trials:,} trials, p = {first.p_value:.3g}), and no other was certified. "
            "More history makes both the order and the test surer; "
            "trying other seeds until one passes voids the guarantee."
        )
    # By the normal approximation, the growth at which a candidate passes four times in five.
    rates = (candidates.errors + 0.5) / (candidates.trials + 1)
    hopeful = (rates < risk) & (candidates.acts > 0)
    if not hopeful.any():
        yield (
            f"No candidate's error rate was clearly below {percent(risk)} on the risk part. "
            "Raise max_risk, or improve the model's score; more history helps only if few cases "
            "were acted on."
        )
        return
    spread = normal_quantile(level) * math.sqrt(risk * (1 - risk))
    rates, trials = rates[hopeful], candidates.trials[hopeful]
    wanted = ((spread + 0.84 * np.sqrt(rates * (1 - rates))) / (risk - rates)) ** 2
    factor = max(float((np.maximum(wanted, needed) / trials).min()), 1.5)
    yield (
        f"Too little history: some candidates erred less often than {percent(risk)}, but too few "
        f"trials back them. If their rates hold, about {float(f'{factor * cases:.2g}'):,.0f} cases "
        "or more would certify one. Collect more, or raise max_risk."
    )
