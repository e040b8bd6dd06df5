"""Histories in files: JSON Lines or CSV, plain or gzip, and Parquet."""

from grounded_decision.history.read import read_history
from grounded_decision.history.write import write_history

__all__ = ["read_history", "write_history"]
