"""The learner's findings in words. Each names a cause and a remedy."""

from typing import Any

from grounded_decision.wording import amount, exact_amount, exact_percent, listed, moment, percent

_UNLABELLED = "{missing:,} of {cases:,} cases have no outcome and count as wrong."
_LABEL_ALL = (
    "label those too, or learn from a random sample of all cases and label the whole of it."
)
_CUT = "are recent and still open, cut the history at the date up to which every outcome is in."
_NO_DROPPING = (
    "If chance alone decided which cases have one, as with spot checks, use --missing-at-random. "
    "Otherwise, dropping the cases with no outcome voids the guarantee."
)
_RISE = (
    "Errors rose towards the history's end. The setting first chosen here erred at "
    "{rate} since {since}, and at {earlier_rate} before."
)
_BACKWARDS = (
    "The score runs backwards: its lower half errs at {low_rate}, and the rest at {high_rate}."
)

WARNINGS = {
    "too_few_trials": (
        "Too little history: certifying {risk} needs at least {needed:,} cases in the risk part, "
        "even with no error, and it has {tested:,}. Collect at least {fewest:,} cases in place "
        "of these {cases:,}, or raise max_risk."
    ),
    "too_little_weight": (
        "Too little history: at these weights, certifying {risk} needs about {about:,.0f} cases "
        "even with no error, in place of these {cases:,}. Collect more, or raise max_risk."
    ),
    "cap_too_low": (
        "The weight cap of {cap} holds {over:,} of {cases:,} cases. Raise it, or leave it out and "
        "let it be learned."
    ),
    "cap_too_high": (
        "The weight cap of {cap} is far above the typical weight of {typical}, and the test must "
        "allow for errors of that size. Lower it, or leave it out and let it be learned."
    ),
    "silent_action": (
        "No act of {actions} has an outcome, and silence cannot certify it. To get outcomes, have "
        "a random sample reviewed (--audit-rate marks one), and learn with --missing-at-random."
    ),
    "first_failed": (
        "The first candidate in the sequence failed ({errors:,} wrong in {trials:,} trials, "
        "p = {p_value:.3g}), and no other was certified. More history makes both the order and "
        "the test surer; trying other seeds until one passes voids the guarantee."
    ),
    "nothing_below_target": (
        "No candidate's error rate was clearly below {risk} on the risk part. Raise max_risk, or "
        "improve the model's score; more history helps only if few cases were acted on."
    ),
    "too_little_evidence": (
        "Too little history: some candidates erred less often than {risk}, but too few trials "
        "back them. If their rates hold, about {cases:,.0f} cases or more would certify one. "
        "Collect more, or raise max_risk."
    ),
    "backwards": (
        f"{_BACKWARDS} label_score must be doubt, which is higher when the action is more likely "
        "wrong. If yours is confidence, give 1 minus it, here and in live events."
    ),
    "backwards_probability": (
        f"{_BACKWARDS} probability must be the chance that the first of --actions is wrong, and "
        "label true when it was. If yours is the chance that it is right, give 1 minus it."
    ),
    "rise": (
        f"{_RISE} The one chosen passes on those newest {{cases:,}} cases by themselves. If the "
        "rise goes on, so will the error rate: learn again from newer cases, or let the worker."
    ),
    "rise_unmet": (
        f"{_RISE} No setting passes on those newest {{cases:,}} cases. If their outcomes are still "
        "open, cut the history before them. Otherwise mend the cause, or collect more cases from "
        "since then and learn from those."
    ),
    "undated": (
        "{undated:,} of {cases:,} cases have no timestamp, so a rise in errors among them would "
        "not be seen. Give each case its time."
    ),
    "actions_above_target": (
        "The error rate of {actions} is above {risk}: the certificate bounds only the average over "
        "all actions. To bound each, segment by proposed_action."
    ),
    "no_scores": (
        "No calibration scores for {actions}: the unusual-case check passes every such case. Add "
        "history in which the action was proposed and right."
    ),
    "few_scores": (
        "Too few calibration scores for {actions}: at alpha {alpha:g} the unusual-case check can "
        "hold nothing with fewer than {needed:,}. Add history."
    ),
    "rare_actions": (
        "Too few calibration scores for {actions} to judge by themselves: the certificate is an "
        "average over all actions. To bound each, segment by proposed_action."
    ),
    "acted_unknown": (
        "was_acted_on was never given. If outcomes are known only for cases that were acted on, "
        "the certificate does not cover the rest: add was_acted_on so that this is checked."
    ),
    "acted_only": (
        "Outcomes are known only for cases that were acted on, so the certificate says nothing "
        "of cases like those that were held. Label a random sample of all cases, held ones too."
    ),
    "unlabelled": f"{_UNLABELLED} If they were held, {_LABEL_ALL} If they {_CUT} {_NO_DROPPING}",
    "unlabelled_acts": f"{_UNLABELLED} If they {_CUT} {_NO_DROPPING}",
    "unlabelled_holds": f"{_UNLABELLED} {{held:,}} of them were held: {_LABEL_ALL} {_NO_DROPPING}",
    "unlabelled_both": (
        f"{_UNLABELLED} {{held:,}} of them were held: {_LABEL_ALL} If the others {_CUT} "
        f"{_NO_DROPPING}"
    ),
    "invalid": (
        "{invalid:,} of {cases:,} cases have invalid evidence (no label_score, or a value out of "
        "range) and count as held. Fix them at their source."
    ),
    "invalid_weights": (
        "{invalid:,} of {cases:,} cases have a negative {field!r} or none, which is invalid "
        "evidence, and count as held. Fix them at their source."
    ),
    "stray_scores": (
        "{strays:,} of {cases:,} scores lie outside [0, 1], such as {example:g}, and are taken as "
        "real scores. If they are error codes, remove those cases: the gate then holds such a "
        "score."
    ),
    "other_models": "Left out: {others:,} of {cases:,} cases, which are not of model {model!r}.",
    "pooled_models": (
        "The history mixes the models {models}, and the promise holds only for that mix. To "
        "certify one model's scores, learn with --model."
    ),
    "untargeted": (
        "Left out: {others:,} of {cases:,} cases, since {actions} got no target. Such cases are "
        "always held."
    ),
    "unclustered": (
        "{unclustered:,} of {cases:,} cases have no {field!r}, and each counts as a cluster of "
        "its own. If some belong together, fill the field in."
    ),
}

# How figures of these names are written. Any other has its format in the sentence.
_STYLES: dict[str, Any] = {"risk": exact_percent, "since": moment}
_STYLES |= dict.fromkeys(("actions", "models"), listed)
_STYLES |= dict.fromkeys(("rate", "earlier_rate", "low_rate", "high_rate"), percent)
_STYLES |= {"cap": exact_amount, "typical": amount}


def warning(kind: str, figures: dict[str, Any]) -> str:
    styled = {name: style(figures[name]) for name, style in _STYLES.items() if name in figures}
    return WARNINGS[kind].format_map(figures | styled)
