"""Synthetic payments from a graph of accounts with fraud rings, scored by a flawed model."""

from grounded_decision.simulate.payments import simulate

__all__ = ["simulate"]
