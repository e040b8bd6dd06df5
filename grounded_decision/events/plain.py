"""Evidence objects that hold nothing but valid numbers, which a decision can echo as they came.

Writing the numbers anew would cost more than reading them does.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import Floats
from grounded_decision.cases.values import NUMBER_TYPES
from grounded_decision.pieces import Pieces

# A decision must fit its topic however its evidence was padded.
_MOST_BYTES = 512
_SCORE, *_OTHERS = [(field, NUMBER_TYPES[field]) for field in EVIDENCE_FIELDS]
_Numbers = msgspec.defstruct(
    "Numbers",
    [_SCORE, *((*field, np.nan) for field in _OTHERS)],
    forbid_unknown_fields=True,
    gc=False,
)
_decode_lines = msgspec.json.Decoder(_Numbers).decode_lines
# In MessagePack each row has the same length, so numpy reads them without a call for each number.
_pack = msgspec.msgpack.Encoder().encode
_MARKED = _pack(_Numbers(*[np.pi] * len(EVIDENCE_FIELDS)))
_PLACES = [at + 1 for at in range(len(_MARKED)) if _MARKED.startswith(_pack(np.pi), at)]


def read_plain(objects: Sequence[Any]) -> tuple[Floats, Pieces] | None:
    """Their numbers, as `Cases.evidence`, and their text. None unless all are plain."""
    try:
        text = b" ".join(objects)
        rows = _decode_lines(text)
    except (TypeError, ValueError, msgspec.DecodeError):
        return None
    count, texts = len(rows), Pieces.of(objects)
    if not 0 < count == len(texts) or texts.lengths.max() > _MOST_BYTES:
        return None
    packed, size = _pack(rows), len(_MARKED)
    start = len(packed) - count * size
    numbers = np.array(
        [np.ndarray(count, ">f8", packed, start + place, (size,)) for place in _PLACES], np.float64
    )
    # A name given twice would be refused by some readers of the decision, and so would two lines.
    names = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(":"))
    if names != np.count_nonzero(numbers == numbers) or b"\n" in text or b"\r" in text:
        return None
    return numbers, texts
