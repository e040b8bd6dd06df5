"""The join role's logic: pairs one ledger partition's decisions with their outcomes."""

from grounded_decision.loop.join.partition import Join, Report
from grounded_decision.loop.join.store import MemoryStore, Store

__all__ = ["Join", "MemoryStore", "Report", "Store"]
