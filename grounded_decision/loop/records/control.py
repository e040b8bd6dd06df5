"""The records of the control log, as tagged JSON."""

from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.records.settings import Settings
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.seal import NO_SEAL, read_sealed, seal_of

# The newest that is read. Records with params, options or steering are written in it: release 0.1.0
# would pass over what it cannot read and go on acting, but it holds at a newer record.
FORMAT = 2

# Through the year 2500. A bound keeps a damaged record out of 64-bit arithmetic and of dates.
Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=2**44)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Failure = Literal["uncertified", "no_gain", "refused", "abandoned", "failed"]


class Record(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    format: int = 1
    at_ms: Milliseconds
    by: str


class Configure(Record, frozen=True, kw_only=True):
    """Written by each `run`. The latest wins, except that the first audit key stays."""

    format: int = FORMAT
    settings: Settings
    audit_key: str
    topics: dict[str, str]
    # From a worker without the monitor role, which must lose a race with one that has it.
    only_if_first: bool = False


class Publish(Record, frozen=True, kw_only=True):
    format: int = FORMAT
    params: msgspec.Raw
    seal: msgspec.Raw = NO_SEAL
    # For `run --params`: a restart must not undo what the log has recorded since.
    only_if_new: bool = False


class Rollback(Record, frozen=True, kw_only=True):
    format: int = FORMAT
    # A fingerprint. None is the version that the one in force replaced.
    to: str | None = None
    # Whose params go back, where several models are in force and no fingerprint says.
    model: str | None = None


class Retire(Record, frozen=True, kw_only=True):
    """Takes one model's params out of force. "" is the params that name no model."""

    format: int = FORMAT
    model: str


# In the next four, a segment of None stands for every segment.
class Approve(Record, frozen=True, kw_only=True):
    segment: str | None = None
    # Naming the candidate guards against a newer one taking its place meanwhile.
    fingerprint: str | None = None


class Hold(Record, frozen=True, kw_only=True):
    note: str = ""
    segment: str | None = None


class Resume(Record, frozen=True, kw_only=True):
    """Lifts an operator's hold or, where there is none, clears the alarm."""

    segment: str | None = None


class Relearn(Record, frozen=True, kw_only=True):
    segment: str | None = None


class RetireSource(Record, frozen=True, kw_only=True, tag="retire_source"):
    """Settling stops waiting for this source of heartbeats, until it vouches for a later time."""

    format: int = FORMAT
    source: str


class Skip(Record, frozen=True, kw_only=True):
    """Goes on without a record of a newer format, which holds everything until then."""

    offset: int


class MonitorRecord(Record, frozen=True, kw_only=True):
    by: str = "monitor"
    # The last offset that the monitor had applied when it wrote this.
    based_on: int
    segment: str


class Alarm(MonitorRecord, frozen=True, kw_only=True):
    lower_bound: Share


class Repaid(MonitorRecord, frozen=True, kw_only=True):
    """The error budget has made up for the errors behind the alarm, which clears."""

    format: int = FORMAT


class EpisodeOpened(MonitorRecord, frozen=True, kw_only=True, tag="episode_opened"):
    """An episode that the monitor asks for. Any other opens with the record that causes it."""

    format: int = FORMAT
    why: Literal["schedule", "spare_budget", "stale_sample"] = "schedule"


class AttemptRecord(MonitorRecord, frozen=True, kw_only=True):
    # The offset at which the episode opened.
    episode: int
    number: Annotated[int, msgspec.Meta(ge=1, le=36)]
    data_fingerprint: str


class AttemptStarted(AttemptRecord, frozen=True, kw_only=True, tag="attempt_started"):
    # The first and last cohort that the data was drawn from.
    since_cohort: int
    through_cohort: int


class AttemptFinished(AttemptRecord, frozen=True, kw_only=True, tag="attempt_finished"):
    """An attempt that changes nothing."""

    result: Failure
    detail: str = ""


class Certified(AttemptRecord, frozen=True, kw_only=True):
    format: int = FORMAT
    # One segment's LearnedParameters.
    params: msgspec.Raw
    seal: msgspec.Raw = NO_SEAL
    # Both on the attempt's sample.
    act_rate: Share
    incumbent_act_rate: Share


class Promotion(Certified, frozen=True, kw_only=True):
    pass


class Candidate(Certified, frozen=True, kw_only=True):
    """Certified params that wait for `params approve`."""


OperatorRecord = (
    Configure
    | Publish
    | Rollback
    | Retire
    | Approve
    | Hold
    | Resume
    | Skip
    | Relearn
    | RetireSource
)
AnyRecord = (
    OperatorRecord
    | Alarm
    | Repaid
    | EpisodeOpened
    | AttemptStarted
    | AttemptFinished
    | Promotion
    | Candidate
)


class _Header(msgspec.Struct):
    """What every format has. Without it a record is junk, whatever format it claims."""

    type: str
    format: Annotated[int, msgspec.Meta(ge=1)]


_HEADER = msgspec.json.Decoder(_Header)
_RECORD: msgspec.json.Decoder[AnyRecord] = msgspec.json.Decoder(AnyRecord)


def encode_record(record: Record) -> bytes:
    if isinstance(record, Publish | Certified):
        # Every process reads every version at its start, so the writer checks it for them all.
        record = replace(record, seal=seal_of(record.params))
    return msgspec.json.encode(record)


def params_in(record: Publish | Certified) -> Policy:
    return read_sealed(record.params, record.seal)


def decode_record(payload: bytes) -> AnyRecord:
    try:
        version = _HEADER.decode(payload).format
        if version > FORMAT:
            raise NewerFormatError(
                f"it has format {version} and this release reads up to {FORMAT}: "
                "upgrade grounded-decision"
            )
        record = _RECORD.decode(payload)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"the record is damaged: {error}") from None
    if version == 1 and isinstance(record, Configure):
        # It was written before there was any steering.
        return replace(record, settings=replace(record.settings, steer="off", max_hold_rate=None))
    return record
