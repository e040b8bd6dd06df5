"""Certificates in plain words."""

from typing import TYPE_CHECKING

from grounded_decision.policy.target import RiskTarget

if TYPE_CHECKING:
    from grounded_decision.policy.params import LearnedParameters
    from grounded_decision.policy.policy import Policy

_MOST_NAMES_SHOWN = 8


def percent(share: float) -> str:
    """A target or a confidence, with every digit that was given."""
    return f"{share * 100:.12g}%"


def listed(names: list[str] | tuple[str, ...]) -> str:
    """Users' names, quoted so that no control character in them reaches a terminal."""
    shown = ", ".join(repr(name[:80]) for name in names[:_MOST_NAMES_SHOWN])
    more = len(names) - _MOST_NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def explain_parameters(learned: "LearnedParameters") -> list[str]:
    promise = _promise(learned.target)
    if learned.certified:
        headline = f"Certified: {promise}."
    else:
        headline = f"Not certified: no setting could show that, {promise}. Every case is held."
    return [
        headline,
        *_details(learned),
        *_assumptions(learned.target, learned.cluster_by, learned.certified),
        f"Version: {learned.fingerprint}",
    ]


def explain_policy(policy: "Policy") -> list[str]:
    if policy.segment_by is None:
        return policy.segments[""].explain()
    count = len(policy.segments)
    certified = sum(learned.certified for learned in policy.segments.values())
    field, promise = repr(policy.segment_by), _promise(policy.target)
    if certified:
        lines = [
            f"Certified in {certified} of {count} segments of {field}: {promise}, "
            "in every certified segment at once."
        ]
    else:
        lines = [f"Not certified: no segment of {field} could show that, {promise}."]
    lines.append(f"A case whose {field} is none of those below is held (unknown_segment).")
    for name, learned in policy.segments.items():
        state = "certified" if learned.certified else "not certified, held (uncertified_segment)"
        lines.append(f"Segment {repr(name) if name else 'with no value'}: {state}.")
        lines += [f"  {line}" for line in _details(learned)]
    lines += _assumptions(policy.target, policy.cluster_by, policy.certified)
    return [*lines, f"Version: {policy.fingerprint}"]


def _promise(target: RiskTarget) -> str:
    risk = percent(target.max_risk)
    claim = (
        f"at most {risk} of all cases end in a wrong automatic action"
        if target.counts_holds
        else f"at most {risk} of automatic actions are wrong"
    )
    return f"with {percent(target.confidence)} confidence, {claim}"


def _details(learned: "LearnedParameters") -> list[str]:
    lines = [*_rule(learned), *_results(learned)] if learned.certified else []
    warnings = [f"Warning: {_printable(warning)}" for warning in learned.warnings]
    return [*lines, *_provenance(learned), *warnings]


def _rule(learned: "LearnedParameters") -> list[str]:
    conditions = [f"the proposed action is one of {listed(learned.actions)}"]
    by_cutoff: dict[float, list[str]] = {}
    for action in learned.actions:
        cutoff = learned.cutoff(action)
        by_cutoff.setdefault(cutoff, []).append(action)
    for cutoff, actions in list(by_cutoff.items())[:_MOST_NAMES_SHOWN]:
        if cutoff != float("inf"):
            scope = f" for {listed(actions)}" if len(by_cutoff) > 1 else ""
            conditions.append(
                f"label_score is at most {cutoff!r}{scope} (alpha {learned.conformal_alpha:g})"
            )
    if len(by_cutoff) > _MOST_NAMES_SHOWN:
        conditions.append("label_score is within each other action's own limit")
    if learned.scores_in_unit_interval:
        conditions.append("label_score lies in [0, 1], as it always did in the history")
    if learned.reconstruction_margin >= -1:
        conditions.append(f"degree * lambda_hat^2 is above {1 + learned.reconstruction_margin:g}")
    line = "p_threshold" if learned.decision_line is None else repr(learned.decision_line)
    if learned.operational_fk_prefactor:
        width = f"{learned.operational_fk_prefactor:g} / ln(n)"
        conditions.append(f"p_hat is further than {width} from {line}, and n is above 1")
    else:
        conditions.append(f"p_hat, if given, is not exactly {line}")
    if learned.minimum_support or learned.require_support:
        absent = "" if learned.require_support else ", or absent"
        conditions.append(f"support is at least {learned.minimum_support:g}{absent}")
    return ["A case is acted on when:", *(f"  - {condition}" for condition in conditions)]


def _results(learned: "LearnedParameters") -> list[str]:
    lines = []
    for title, part in (("Hold-out", learned.holdout), ("Risk part", learned.risk_split)):
        if not part.cases:
            continue
        trials = part.cases if learned.target.counts_holds else part.acts
        rate = f" ({part.errors / trials:.2%})" if trials else ""
        line = (
            f"{title}: acts on {part.acts:,} of {part.cases:,} cases ({part.act_rate:.1%}), "
            f"{part.errors:,} wrong{rate}"
        )
        if title == "Risk part":
            line += ". These counts are optimistic, since the setting was chosen on them"
        elif part.error_rate_upper_bound is not None:
            line += f"; from these alone the rate is at most {part.error_rate_upper_bound:.2%}"
        lines.append(line + ".")
    return lines


def _provenance(learned: "LearnedParameters") -> list[str]:
    sizes = learned.split_sizes
    cases = sizes["calibration"] + sizes["risk"] + sizes["holdout"]
    prior = f"; {learned.prior_cases:,} earlier cases set the order" if learned.prior_cases else ""
    level = learned.significance or float(learned.target.significance)
    lines = [
        f"History: {cases:,} cases ({_printable(learned.dataset_fingerprint)}): "
        f"{sizes['calibration']:,} to calibrate, {sizes['risk']:,} to test, "
        f"{sizes['holdout']:,} held out{prior}.",
        f"Test: {learned.configurations_certified:,} of {learned.configurations_tried:,} candidate "
        f"settings certified ({learned.recipe} recipe, {learned.procedure}, level {level:.3g}, "
        f"seed {learned.seed}).",
    ]
    if learned.cluster_by and learned.cases_before_clustering is not None:
        lines.append(
            f"Clusters: one case for each {learned.cluster_by!r} leaves {cases:,} "
            f"of {learned.cases_before_clustering:,}."
        )
    return lines


def _assumptions(target: RiskTarget, cluster_by: str | None, certified: bool) -> list[str]:
    reseeding = (
        "Learning again with other seeds or options until the result looks good spends the "
        f"{float(target.significance) * 100:.6g}% chance of a false certificate each time."
    )
    if not certified:
        return [reseeding]
    lines = [
        f"The certificate assumes that {'clusters' if cluster_by else 'cases'} are independent, "
        "and that new ones come from the same, unchanged process as the history.",
        "It bounds an average over cases and promises nothing about any one of them.",
    ]
    if cluster_by:
        lines.append(
            f"The rate is per cluster: each {cluster_by!r} counts once, however many cases it has. "
            "If large clusters go wrong more often, the rate per case is higher."
        )
    return [*lines, reseeding]


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
