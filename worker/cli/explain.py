"""The `explain` command."""

from pathlib import Path


def explain(params: Path) -> None:
    """Say in plain words what a params file certifies.

    Parameters
    ----------
    params
        A file that `learn` wrote.
    """
    from grounded_decision.policy.policy import Policy

    print(*Policy.load(params).explain(), sep="\n")
