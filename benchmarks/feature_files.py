"""Simulated histories with a column for every feature, and the options that use each.

python -m benchmarks.feature_files CASES FOLDER
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

FORMATS = ("parquet", "csv", "jsonl")
SEGMENTS, CASES_PER_CARD = 64, 3
OWN_NAMES = {"case_id": "payment", "proposed_action": "verdict", "action_was_correct": "upheld"}
_MAPPED = "--columns " + ",".join(map("=".join, OWN_NAMES.items()))
_BY_ACTION = "allow=5%,block=30%"


@dataclass(frozen=True)
class Feature:
    title: str
    # The options of `learn` alone, and those of every command that reads the file.
    learning: str = ""
    reading: str = ""
    max_risk: str = "5%"
    file: str = "history.parquet"
    models: tuple[str, ...] = ()


PLAIN = Feature("Plain")
SEGMENTED = Feature(f"{SEGMENTS} segments", "--segment-by merchant")
FEATURES = (
    PLAIN,
    Feature("`--weight-by`", "--weight-by amount"),
    Feature("Targets by action", max_risk=_BY_ACTION),
    Feature("Two models", models=("v1", "v2")),
    SEGMENTED,
    Feature("`--cluster-by`", "--cluster-by card"),
    Feature("`--actions`", reading="--actions allow,block", file="classifier.parquet"),
    Feature("`--columns`", reading=_MAPPED, file="mapped.parquet"),
)
TOGETHER = Feature(
    "Together",
    "--weight-by amount --segment-by country --cluster-by card",
    max_risk=_BY_ACTION,
    models=("v1", "v2"),
)


def history_of(cases):
    import numpy as np

    from grounded_decision.cases.table import Categories
    from grounded_decision.simulate import simulate

    history, rng = simulate(cases), np.random.default_rng(1)

    def drawn(prefix, count):
        names = tuple(f"{prefix}{number}" for number in range(1, count + 1))
        return Categories(names, rng.integers(count, size=cases, dtype=np.int32))

    fields = {
        "country": history.cases.fields["country"],
        "merchant": drawn("shop-", SEGMENTS),
        "card": drawn("card-", cases // CASES_PER_CARD),
        "model": drawn("v", 2),
    }
    return replace(history, cases=replace(history.cases, fields=fields))


def write_files(cases, folder):
    import polars as pl

    from grounded_decision.history import write_history

    history = history_of(cases)
    for ending in FORMATS:
        write_history(history, folder / f"history.{ending}")
    table = pl.read_parquet(folder / "history.parquet")
    table.rename(OWN_NAMES).write_parquet(folder / "mapped.parquet")
    blocked, score = pl.col("proposed_action") == "block", pl.col("label_score")
    table.with_columns(
        probability=pl.when(blocked).then(1 - score).otherwise(score),
        label=blocked == pl.col("action_was_correct"),
    ).drop("proposed_action", "label_score", "action_was_correct").write_parquet(
        folder / "classifier.parquet"
    )


if __name__ == "__main__":
    write_files(int(sys.argv[1]), Path(sys.argv[2]))
