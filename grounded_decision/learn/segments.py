"""Learning a whole policy: a certificate for each segment, from one case for each cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from grounded_decision.cases.float32 import could_be_float32
from grounded_decision.cases.ids import repeats
from grounded_decision.cases.mapping import check_known_when_decided, check_weight_field
from grounded_decision.cases.table import Categories, History, Ints
from grounded_decision.errors import UserError
from grounded_decision.learn.calibration import MAX_SCORES
from grounded_decision.learn.division import Targets, divide, field_values, of_model, pooled_models
from grounded_decision.learn.findings import Finding, on_silence
from grounded_decision.learn.historical import PastCases, as_history, history_to_learn_from
from grounded_decision.learn.labels import labelled_cases
from grounded_decision.learn.learner import run_recipe
from grounded_decision.learn.recency import shared_rise
from grounded_decision.learn.recipe import WIDE, Recipe, as_recipe
from grounded_decision.learn.run import LearningRun
from grounded_decision.learn.split import check_seed
from grounded_decision.learn.statistics import minimum_trials_to_certify
from grounded_decision.policy.checks import is_weight
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.params_format import MAX_WRITTEN_BYTES
from grounded_decision.policy.policy import ACTION, Policy
from grounded_decision.policy.target import RiskTarget, open_unit
from grounded_decision.policy.weights import Weights


@dataclass(frozen=True, slots=True)
class PolicyRun:
    policy: Policy
    # By segment, in the order of `policy.segments`.
    runs: dict[str, LearningRun]
    # The cases of the model that was learned for.
    history: History
    # What of the history was left out, in words.
    notes: tuple[str, ...] = ()


def policy_run(
    history: PastCases,
    target: Targets,
    *,
    recipe: Recipe | str = "wide",
    seed: int = 0,
    segment_by: str | None = None,
    cluster_by: str | None = None,
    missing_at_random: bool = False,
    weight_by: str | None = None,
    weight_cap: float | None = None,
    model: str | None = None,
) -> PolicyRun:
    """`learn_policy`, with every segment's tests."""
    check_known_when_decided((segment_by, cluster_by))
    recipe = as_recipe(recipe)
    weights = _weights_asked_for(weight_by, weight_cap, recipe)
    history, model, notes = of_model(as_history(history, weight_by), model)
    history = history_to_learn_from(history, weight_by)
    values = history.cases.weights(weight_by)
    if not (is_weight(values) & (values > 0)).any():
        raise UserError(f"cannot weigh by {weight_by!r}: no case has a value above 0")
    if cluster_by is not None:
        field_values(history, cluster_by, "cluster")
        if cluster_by in (segment_by, "proposed_action"):
            raise UserError(f"clustering by {cluster_by!r} would leave one case for each value")
    segments, untargeted = divide(history, target, segment_by)
    divided_by = segment_by or (None if isinstance(target, RiskTarget) else ACTION)
    required = tuple(
        name
        for name, column in history.cases.fields.items()
        if name in (segment_by, cluster_by) and not column.isin([""]).any()
    )

    def learn(name: str, rise_ms: int | None = None) -> LearningRun:
        rows, own_target, action = segments[name]
        cases, level = history.take(rows), own_target.significance / len(segments)
        labelled = partial(
            labelled_cases,
            fewest=minimum_trials_to_certify(own_target.max_risk, level),
            segments=len(segments),
            where=f"In segment {name!r}, " if divided_by else "",
            weight_by=weight_by,
        )
        run = _segment_run(
            cases,
            own_target,
            recipe,
            level,
            seed,
            cluster_by,
            len(segments),
            keep=labelled if missing_at_random else None,
            rise_ms=rise_ms,
            weights=weights,
        )
        # Where nothing is known, no other advice applies.
        silence = on_silence(cases, action) if action and not run.learned.certified else ()
        warnings = tuple(finding.explain() for finding in silence) or run.learned.warnings
        learned = replace(
            run.learned,
            classifier_actions=history.classifier_actions,
            required_fields=required,
            model=model,
            action=action,
            warnings=(*warnings, *(finding.explain() for finding in pooled_models(cases))),
        )
        return replace(run, learned=learned)

    runs = {name: learn(name) for name in segments}
    # Errors of different actions with different targets are different things.
    for action in dict.fromkeys(segment.action for segment in segments.values()):
        alike = {name: run for name, run in runs.items() if run.learned.action == action}
        timelines = {name: run.timeline for name, run in alike.items() if run.timeline}
        for name, since in shared_rise(timelines).items():
            own = (period := runs[name].learned.period) and period.rests_since_ms
            if own is None:
                runs[name] = learn(name, since)
    policy = Policy({name: run.learned for name, run in runs.items()}, divided_by)
    if (size := len(policy.to_json())) > MAX_WRITTEN_BYTES:
        raise UserError(
            f"the params would take {size:,} bytes, over the {MAX_WRITTEN_BYTES:,} that fit in a "
            "Kafka message: use fewer segments, fewer or shorter action names, or a smaller grid"
        )
    return PolicyRun(policy, runs, history, tuple(n.explain() for n in (*notes, *untargeted)))


def learn_policy(
    history: PastCases,
    target: Targets,
    *,
    recipe: Recipe | str = "wide",
    seed: int = 0,
    segment_by: str | None = None,
    cluster_by: str | None = None,
    missing_at_random: bool = False,
    weight_by: str | None = None,
    weight_cap: float | None = None,
    model: str | None = None,
) -> Policy:
    """Certify each of G segments at (1 - confidence) / G, so that all hold together.

    A case with no outcome counts as wrong or, with `missing_at_random`, is left out. `target` may
    map each action to its own. With `weight_by` the rate is a share of that field, and a case
    heavier than the cap is held. With `model` the params are for that model's scores alone.
    """
    return policy_run(
        history,
        target,
        recipe=recipe,
        seed=seed,
        segment_by=segment_by,
        cluster_by=cluster_by,
        missing_at_random=missing_at_random,
        weight_by=weight_by,
        weight_cap=weight_cap,
        model=model,
    ).policy


def learn_segment(
    history: History,
    target: RiskTarget,
    *,
    significance: Fraction,
    seed: int,
    cluster_by: str | None = None,
    segment_count: int = 1,
    prior: History | None = None,
    weights: Weights | None = None,
) -> LearnedParameters:
    """The wide recipe on one segment's cases, at exactly `significance`.

    `segment_count` only sets this segment's share of the room for calibration scores. `prior` holds
    other cases than `history`, from any time: they give the calibration scores and guide the order,
    so that all of `history` is tested. A misleading prior costs power, never validity; it is set
    aside once `history` can spare enough cases of its own. Of `weights`, the field is kept, and the
    cap if it was given.

    A running worker cannot be asked to clean its cases, so here a repeated id is not refused: only
    its first case is kept.
    """
    check_known_when_decided([cluster_by])
    history, prior = _first_of_each_id(history, prior)
    level = open_unit("significance", significance)
    return _segment_run(
        history, target, WIDE, level, seed, cluster_by, segment_count, prior, weights=weights
    ).learned


def _weights_asked_for(by: str | None, cap: float | None, recipe: Recipe) -> Weights | None:
    if by is None:
        if cap is not None:
            raise UserError("a weight cap needs a field to weigh by (--weight-by)")
        return None
    check_weight_field(by)
    if not recipe.calibration_fraction:
        raise UserError("weights need a calibration part, on which their test is planned")
    return Weights(by) if cap is None else Weights(by, float(cap), cap_was_given=True)


def _first_of_each_id(history: History, prior: History | None) -> tuple[History, History | None]:
    parts = [history] if prior is None else [history, prior]
    copies, _ = repeats(np.concatenate([part.cases.case_ids for part in parts]))
    if not len(copies):
        return history, prior
    kept = np.ones(sum(map(len, parts)), bool)
    kept[copies] = False
    own = len(history)
    return history.take(kept[:own]), None if prior is None else prior.take(kept[own:])


def _segment_run(
    history: History,
    target: RiskTarget,
    recipe: Recipe,
    level: Fraction,
    seed: int,
    cluster_by: str | None,
    segment_count: int,
    prior: History | None = None,
    *,
    keep: Callable[[History], History] | None = None,
    rise_ms: int | None = None,
    weights: Weights | None = None,
) -> LearningRun:
    given, unclustered = len(history), 0
    if cluster_by is not None:
        clusters = history.cases.categories(cluster_by)
        if prior is not None:
            # A cluster on both sides would tell the order something about the tested outcomes.
            tested = {clusters.names[code] for code in np.unique(clusters.codes)} - {""}
            prior = prior.take(~prior.cases.categories(cluster_by).isin(tested))
        unclustered = int(np.count_nonzero(clusters.isin([""])))
        history = history.take(_one_for_each_cluster(clusters, seed))
    # Only after the draw: a large cluster is likelier than a small one to have some outcome.
    drawn, history = len(history), keep(history) if keep else history
    run = run_recipe(
        history,
        target,
        recipe,
        significance=level,
        seed=seed,
        score_budget=MAX_SCORES // segment_count,
        prior=prior,
        weights=weights,
        rise_ms=rise_ms,
    )
    float32 = could_be_float32(history.cases.column("label_score"))
    learned = replace(run.learned, float32_scores=float32, unlabelled_cases=drawn - len(history))
    run = replace(run, learned=learned)
    if cluster_by is None:
        return run
    warnings = run.learned.warnings
    if unclustered:
        found = Finding("unclustered", unclustered=unclustered, cases=given, field=cluster_by)
        warnings += (found.explain(),)
    learned = replace(
        run.learned, cluster_by=cluster_by, cases_before_clustering=given, warnings=warnings
    )
    return replace(run, learned=learned)


def _one_for_each_cluster(clusters: Categories, seed: int) -> Ints:
    """The rows to keep, drawn from the seed and the cluster column alone."""
    count = len(clusters.codes)
    # Its own stream, so that the draw says nothing about the split that follows.
    tickets = np.random.default_rng([check_seed(seed), 1]).permutation(count)
    lowest = np.full(len(clusters.names), count)
    np.minimum.at(lowest, clusters.codes, tickets)
    return np.flatnonzero((tickets == lowest[clusters.codes]) | clusters.isin([""]))
