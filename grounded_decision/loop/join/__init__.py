"""The join role's logic: pairs one ledger partition's decisions with their outcomes."""

from grounded_decision.loop.join.partition import Checkpoint, Join, Report
from grounded_decision.loop.join.store import MemoryStore, Store

__all__ = ["Checkpoint", "Join", "MemoryStore", "Report", "Store"]
