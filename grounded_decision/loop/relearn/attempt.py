"""One re-learning attempt: all that its process needs to know, and when one is due."""

from bisect import bisect_right
from fractions import Fraction
from zlib import crc32

import msgspec

from grounded_decision.loop.control.lifecycle import SAMPLE_SIZES, Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import Failure
from grounded_decision.loop.records.settings import Settings
from grounded_decision.policy.target import RiskTarget

# Re-learning may look back over this many cases from before its episode.
PRIOR_CASES = 4000


# Unless they are needed, new params must act on this much more of the sample.
WORTHWHILE_GAIN = 0.01


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    segment: str
    segment_index: int
    segment_count: int
    # Decisions from this activation on number their segments as `segment_index` does.
    segmented_since: int
    episode: int
    opened_at_ms: int
    number: int
    # Settled cohorts outside this range need not be read.
    since_cohort: int
    through_cohort: int
    settings: Settings
    target: RiskTarget
    cluster_by: str | None
    weight_by: str | None = None
    # By model, the segment's params in force, as JSON. There may be none in a cold start.
    incumbents: dict[str, bytes]
    # As `Models.places`, and the models that cannot act in this segment without new params.
    models: dict[str, int] = {}
    needy: tuple[str, ...] = ()
    # Set if held cases get outcomes only in the audit sample, to which it must then keep.
    audited_only: bool = False
    # Set if the log already has this attempt's start, so that this run repeats it.
    logged_fingerprint: str | None = None
    # Set where a stricter result may be promoted: the share of acts that steering could afford.
    bearable_act_rate: float | None = None
    # Steering has found that held cases are called right far more often than like acts are.
    doubts_holds: bool = False

    @property
    def key(self) -> tuple[str, int, int]:
        """Equal for two runs of the same attempt."""
        return self.segment, self.episode, self.number

    @property
    def size(self) -> int:
        return SAMPLE_SIZES[self.number - 1]

    def target_beside(self, incumbent: RiskTarget | None) -> RiskTarget:
        """Re-learning never promises less than the params that it replaces."""
        own, other = self.target, incumbent or self.target
        confidence = max(own.confidence, other.confidence)
        return RiskTarget(min(own.max_risk, other.max_risk), confidence, own.measure)

    def level(self, target: RiskTarget) -> Fraction:
        """The chance of a bad result that it may spend. Over an episode these sum to under δ/G."""
        return target.significance / (self.segment_count * self.number * (self.number + 1))

    @property
    def seed(self) -> int:
        return crc32(f"{self.episode} {self.opened_at_ms} {self.number}".encode())


class Result(msgspec.Struct, frozen=True, kw_only=True):
    data_fingerprint: str = ""
    # Certified params as JSON, or else None with the `failure` and its `detail`.
    params: bytes | None = None
    failure: Failure = "failed"
    detail: str = ""
    act_rate: float = 0.0
    incumbent_act_rate: float = 0.0
    model: str = ""


def due_attempt(
    control: ControlState,
    segment: Segment,
    cases: int,
    cohorts: tuple[int, int],
    audited_only: bool = False,
) -> Attempt | None:
    """The attempt to run, given the episode's settled `cases` and the `cohorts` that they span."""
    episode, target, models = segment.episode, control.target_of(segment.name), control.models
    if episode is None or target is None or control.settings is None:
        return None
    if running := episode.running:
        number, cohorts = running.number, (running.since_cohort, running.through_cohort)
    elif (number := bisect_right(SAMPLE_SIZES, cases)) <= episode.last_number:
        return None
    in_force = control.params_of(segment.name)
    return Attempt(
        segment=segment.name,
        segment_index=list(control.segments).index(segment.name),
        segment_count=len(control.segments),
        segmented_since=control.segmented_since,
        episode=episode.offset,
        opened_at_ms=episode.opened_at_ms,
        number=number,
        since_cohort=cohorts[0],
        through_cohort=cohorts[1],
        settings=control.settings,
        target=target,
        cluster_by=models.newest.cluster_by if models else None,
        weight_by=control.weight_by,
        incumbents={model: learned.document for model, learned in in_force.items()},
        models=models.places if models else {},
        needy=tuple(model for model in in_force if control.needs_params(segment, model)),
        audited_only=audited_only,
        logged_fingerprint=running.data_fingerprint if running else None,
    )
