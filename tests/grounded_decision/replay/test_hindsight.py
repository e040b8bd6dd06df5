import numpy as np

from grounded_decision.policy.target import RiskTarget
from grounded_decision.replay.hindsight import best_fixed_cutoff


def test_it_is_the_highest_cut_off_that_keeps_the_target():
    rng = np.random.default_rng(0)
    for measure in ("error_rate_among_acts", "false_act_rate") * 50:
        scores = rng.choice([*np.arange(10) / 10, np.nan], 40)
        wrong, target = rng.random(40) < 0.1 + scores / 2, RiskTarget(0.15, measure=measure)
        kept = [
            cutoff
            for cutoff in scores[~np.isnan(scores)]
            if wrong[acts := scores <= cutoff].sum()
            <= 0.15 * (40 if target.counts_holds else acts.sum())
        ]
        found = best_fixed_cutoff(scores, wrong, np.ones(40, bool), target)
        assert found == max(kept, default=-np.inf)
