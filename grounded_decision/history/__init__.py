"""Histories in files: JSON or CSV, plain or gzip, Parquet and workbooks."""

from grounded_decision.history.read import read_history
from grounded_decision.history.write import write_history

__all__ = ["read_history", "write_history"]
