"""Certificates in plain words. The terminal and the report lay out the same sentences."""

from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.wording import (
    MOST_NAMES_SHOWN,
    amount,
    exact_amount,
    exact_percent,
    listed,
    moment,
    percent,
)

RULE = "A case is acted on when:"


def explain_parameters(learned: LearnedParameters) -> list[str]:
    return explain_policy(Policy.of(learned))


def explain_policy(policy: Policy) -> list[str]:
    lines = [headline(policy), *scope(policy)]
    for name, learned in policy.segments.items():
        rule = [RULE, *(f"  - {each}" for each in conditions(learned))] if learned.certified else []
        own = [*rule, *facts(learned), *(f"Warning: {each}" for each in warnings(learned))]
        if policy.segment_by:
            own = [f"{segment_title(name, learned)}.", *(f"  {line}" for line in own)]
        lines += own
    return [*lines, *assumptions(policy), *small_print(policy)]


def headline(policy: Policy) -> str:
    field, promise = " and ".join(map(repr, policy.divided_by)), _promise(policy)
    certified = sum(learned.certified for learned in policy.segments.values())
    model = f" for model {listed([policy.model])}" if policy.model else ""
    if policy.segment_by is None:
        if certified:
            return f"Certified{model}: {promise}."
        return f"Not certified{model}: no setting could show that, {promise}. Every case is held."
    if certified:
        return (
            f"Certified{model} in {certified} of {len(policy.segments)} segments of {field}: "
            f"{promise}, in every certified segment at once."
        )
    return f"Not certified{model}: no segment of {field} could show that, {promise}."


def scope(policy: Policy) -> list[str]:
    """Which cases the params do not speak of."""
    lines = []
    if policy.model:
        lines.append(
            f"These params decide only cases whose 'model' is {listed([policy.model])}. One whose "
            "model has no params is held (unknown_model)."
        )
    if targets_by_action(policy):
        lines.append("Any other action has no target, and is always held (unknown_segment).")
    if policy.segment_by and (len(policy.divided_by) > 1 or not targets_by_action(policy)):
        lines.append(
            f"A case whose {policy.segment_by!r} is none of those below is held (unknown_segment)."
        )
    return lines


def targets_by_action(policy: Policy) -> dict[str, RiskTarget]:
    """Empty if one target covers all actions."""
    return {each.action: each.target for each in policy.segments.values() if each.action}


def segment_title(name: str, learned: LearnedParameters) -> str:
    state = "certified" if learned.certified else "not certified, held (uncertified_segment)"
    own = f", with a target of {exact_percent(learned.target.max_risk)}" if learned.action else ""
    return f"Segment {repr(name) if name else 'with no value'}{own}: {state}"


def _promise(policy: Policy) -> str:
    target, field = policy.target, repr(policy.weight_by)
    claims = [
        _claim(own, field if policy.weight_by else None, action)
        for action, own in (targets_by_action(policy) or {"": target}).items()
    ]
    return f"with {exact_percent(target.confidence)} confidence, {', and '.join(claims)}"


def _claim(target: RiskTarget, weight: str | None, action: str) -> str:
    kind = f"{listed([action])} " if action else ""
    if target.counts_holds:
        trials = f"all {kind}cases"
        fault = "is in wrong automatic actions" if weight else "end in a wrong automatic action"
    else:
        trials, fault = f"automatic {kind}actions", "is in wrong ones" if weight else "are wrong"
    whole = f"the {weight} of {trials}" if weight else trials
    return f"at most {exact_percent(target.max_risk)} of {whole} {fault}"


def facts(learned: LearnedParameters) -> list[str]:
    results = [*_results(learned), *_actions(learned)] if learned.certified else []
    return [*results, *_cap(learned), *_provenance(learned), *_dates(learned)]


def warnings(learned: LearnedParameters) -> list[str]:
    return list(map(_printable, learned.warnings))


def conditions(learned: LearnedParameters) -> list[str]:
    lines = [f"the proposed action is one of {listed(learned.actions)}"]
    by_cutoff: dict[float, list[str]] = {}
    for action in learned.actions:
        cutoff = learned.cutoff(action)
        by_cutoff.setdefault(cutoff, []).append(action)
    for cutoff, actions in list(by_cutoff.items())[:MOST_NAMES_SHOWN]:
        if cutoff != float("inf"):
            whose = f" for {listed(actions)}" if len(by_cutoff) > 1 else ""
            capped = cutoff == learned.calibration(actions[0]).highest
            why = "the highest that was tested" if capped else f"alpha {learned.conformal_alpha:g}"
            lines.append(f"label_score is at most {cutoff!r}{whose} ({why})")
    if len(by_cutoff) > MOST_NAMES_SHOWN:
        lines.append("label_score is within each other action's own limit")
    if learned.weights:
        lines.append(f"{learned.weight_by!r} is from 0 to {exact_amount(learned.weight_cap)}")
    if learned.scores_in_unit_interval:
        lines.append("label_score lies in [0, 1], as it always did in the history")
    if learned.reconstruction_margin >= -1:
        lines.append(f"degree * lambda_hat^2 is above {1 + learned.reconstruction_margin:g}")
    line = "p_threshold" if learned.decision_line is None else repr(learned.decision_line)
    if learned.operational_fk_prefactor:
        width = f"{learned.operational_fk_prefactor:g} / ln(n)"
        lines.append(f"p_hat is further than {width} from {line}, and n is above 1")
    elif learned.decision_line is not None:
        lines.append(f"p_hat, if given, is not exactly {line}")
    if learned.minimum_support or learned.require_support:
        absent = "" if learned.require_support else ", or absent"
        lines.append(f"support is at least {learned.minimum_support:g}{absent}")
    if learned.required_fields:
        lines.append(f"it has {listed(learned.required_fields)}, as every case of the history did")
    if actions := [listed([action]) for action in learned.classifier_actions]:
        second = f"; from 0.5 up, {actions[-1]} is proposed and it is 1 minus that"
        lines.append(
            f"label_score is the classifier's probability that {actions[0]} is wrong"
            + second * (len(actions) > 1)
        )
    return lines


def _results(learned: LearnedParameters) -> list[str]:
    lines, risk, weights = [], learned.target.max_risk, learned.weights
    for title, part in (("Hold-out", learned.holdout), ("Risk part", learned.risk_split)):
        if not part.cases:
            continue
        line = (
            f"{title}: acts on {part.acts:,} of {part.cases:,} cases "
            f"({share_of_cases(part.act_rate)}), {part.errors:,} wrong"
        )
        if weights:
            errors = (weights.risk_split if title == "Risk part" else weights.holdout)[1]
            line += _in_weight(learned, errors, weights.trials[title != "Risk part"])
        elif trials := part.cases if learned.target.counts_holds else part.acts:
            line += f" ({percent(part.errors / trials, risk)})"
        if title == "Risk part":
            line += ". These counts are optimistic, since the setting was chosen on them"
        elif (bound := part.error_rate_upper_bound) is not None:
            line += f"; from these alone the rate is at most {percent(bound, risk)}"
        lines.append(line + ".")
    return lines


def _in_weight(learned: LearnedParameters, errors: float, trials: float) -> str:
    rate = f" ({percent(errors / trials, learned.target.max_risk)})" if trials else ""
    return f", which is {amount(errors)} of {amount(trials)} in {learned.weight_by!r}{rate}"


def _cap(learned: LearnedParameters) -> list[str]:
    weights, cases = learned.weights, _cases(learned)
    if not (weights and weights.cap and cases and (learned.certified or weights.cap_was_given)):
        return []
    over, share = weights.over_cap
    return [
        f"Cap: a case whose {weights.by!r} is above {exact_amount(weights.cap)} "
        f"({'as given' if weights.cap_was_given else 'learned'}) is held (over_weight_cap). That "
        f"is {over:,} of {cases:,} cases ({share_of_cases(over / cases)}), with "
        f"{share_of_cases(share)} of the {weights.by!r}."
    ]


def _cases(learned: LearnedParameters) -> int:
    sizes = learned.split_sizes
    return sizes["calibration"] + sizes["risk"] + sizes["holdout"]


def share_of_cases(share: float) -> str:
    """Reads as 0% or 100% only if it is."""
    return f"{share:.3%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"


def _actions(learned: LearnedParameters) -> list[str]:
    """The worst first, since there may be too many to show."""
    counts = learned.by_action or {}
    weighed = {a: (w, e) for a, w, e in learned.weights.by_action} if learned.weights else {}
    rates = {a: errors / (acts or 1) for a, (acts, errors) in {**counts, **weighed}.items()}
    since = learned.period.rests_since_ms if learned.period else None
    stretch = "" if since is None else f" since {moment(since)}"
    lines = []
    for action in sorted(counts, key=lambda action: -rates[action])[:MOST_NAMES_SHOWN]:
        acts, errors = counts[action]
        rate = f" ({percent(rates[action], learned.target.max_risk)})" if acts else ""
        if action in weighed:
            rate = _in_weight(learned, weighed[action][1], weighed[action][0])
        lines.append(f"Action {listed([action])}{stretch}: {acts:,} acts, {errors:,} wrong{rate}.")
    more = len(counts) - len(lines)
    return lines + [f"{more:,} more actions erred less; params.json has them."] * bool(more)


def _dates(learned: LearnedParameters) -> list[str]:
    if (period := learned.period) is None:
        return []
    line = f"Dates: {moment(period.first_ms)} to {moment(period.last_ms)}."
    if learned.certified and period.rests_since_ms is not None:
        line += f" The certificate rests on the stretch since {moment(period.rests_since_ms)}."
    elif learned.certified and period.first_ms < period.last_ms and not period.undated_cases:
        line += " No rise in errors was found, so the certificate rests on the whole of it."
    return [line]


def _provenance(learned: LearnedParameters) -> list[str]:
    sizes, cases = learned.split_sizes, _cases(learned)
    prior = f"; {learned.prior_cases:,} earlier cases set the order" if learned.prior_cases else ""
    held_out = f", {sizes['holdout']:,} held out" if sizes["holdout"] else ""
    level = learned.significance or float(learned.target.significance)
    lines = [
        f"History: {cases:,} cases ({_printable(learned.dataset_fingerprint)}): "
        f"{sizes['calibration']:,} to calibrate, {sizes['risk']:,} to test{held_out}{prior}.",
        f"Test: {learned.configurations_certified:,} of {learned.configurations_tried:,} candidate "
        f"settings certified ({learned.recipe} recipe, {learned.procedure}, level {level:.3g}, "
        f"seed {learned.seed}).",
    ]
    if learned.unlabelled_cases:
        lines.append(f"Left out: {learned.unlabelled_cases:,} more cases, which have no outcome.")
    if learned.cluster_by and learned.cases_before_clustering is not None:
        drawn = cases + learned.unlabelled_cases
        lines.append(
            f"Clusters: one case for each {learned.cluster_by!r} leaves {drawn:,} "
            f"of {learned.cases_before_clustering:,}."
        )
    return lines


def assumptions(policy: Policy) -> list[str]:
    """The claim is false without these."""
    if not policy.certified:
        return []
    periods = [learned.period for learned in policy.segments.values()]
    rose = any(period and period.rests_since_ms is not None for period in periods)
    source = "the stretch that it rests on" if rose else "the history"
    lines = [
        f"The certificate assumes that {'clusters' if policy.cluster_by else 'cases'} are "
        f"independent, and that new ones come from the same, unchanged process as {source}.",
        "It bounds an average over cases and promises nothing about any one of them.",
    ]
    if any(learned.unlabelled_cases for learned in policy.segments.values()):
        lines.append("It assumes that chance alone decided which cases have an outcome.")
    if policy.cluster_by:
        lines.append(
            f"The rate is per cluster: each {policy.cluster_by!r} counts once, however many cases "
            "it has. If large clusters go wrong more often, the rate per case is higher."
        )
    return lines


def small_print(policy: Policy) -> list[str]:
    return [
        "Learning again with other seeds or options until the result looks good spends the "
        f"{exact_percent(round(1 - policy.target.confidence, 12))} chance of a false certificate "
        "each time.",
        f"Version: {policy.fingerprint}",
    ]


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
