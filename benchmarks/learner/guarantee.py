"""How often a certificate is false, over many independent histories with a known truth.

From the checkout: python -m benchmarks.learner.guarantee
"""

from typing import get_args

from benchmarks.monitor.table import header, row
from grounded_decision.learn import Procedure, RiskTarget
from tests.support import guarantees
from tests.support.populations import with_graph

RUNS = 400


def main():
    header(
        f"False certificates in {RUNS:,} histories of 3,000 cases; 5% are allowed",
        *("Recipe", "Procedure", "Some settings safe", "Act rate", "None safe"),
        "`false_act_rate` at 2%",
    )
    scenarios = (
        (with_graph(), RiskTarget(0.05)),
        (with_graph(0.0501), RiskTarget(0.05)),
        (with_graph(), RiskTarget(0.02, measure="false_act_rate")),
    )
    for name in ("wide", "classic"):
        for procedure in reversed(get_args(Procedure)):
            recipe = guarantees.recipe(name, procedure)
            (some, act_rate), (none, _), (overall, _) = (
                guarantees.misses_and_act_rate(population, target, RUNS, 3_000, recipe=recipe)
                for population, target in scenarios
            )
            shares = (some / RUNS, act_rate, none / RUNS, overall / RUNS)
            row(name, f"`{procedure}`", *(f"{share:.1%}" for share in shares))

    header(f"Segments and clusters, {RUNS:,} histories each", "History", "Option", "Missed", "Acts")
    for field in (None, "country"):
        misses, act_rate = guarantees.segment_misses(RUNS, 20_000, field)
        option = f"`--segment-by {field}`" if field else "none"
        row("One bad segment", option, f"{misses / RUNS:.1%}", f"{act_rate:.1%}")
    for field in (None, "ring"):
        misses, act_rate = guarantees.ring_misses(RUNS, field)
        option = f"`--cluster-by {field}`" if field else "none"
        row("Rings of 10", option, f"{misses / RUNS:.1%}", f"{act_rate:.1%}")

    risks = guarantees.missed_positive_risks()
    header("`learn_then_test` at risk 0.1 and level 0.1", "Splits", "Above 0.1", "Mean risk")
    row(len(risks), (risks > 0.1).sum(), f"{risks.mean():.3f}")


if __name__ == "__main__":
    main()
