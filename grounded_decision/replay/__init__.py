"""Backtests the whole loop on a history, with the file's times for a clock."""

from grounded_decision.replay.driver import check_start, replay
from grounded_decision.replay.result import Replay

__all__ = ["Replay", "check_start", "replay"]
