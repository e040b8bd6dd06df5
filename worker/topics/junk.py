"""Records on an internal topic that no worker wrote, which say nothing and can be passed over."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.records.codec import Codec

_Record = TypeVar("_Record")
log = logging.getLogger(__name__)


def without_junk(
    codec: Codec[_Record], records: Iterable[Any], topic: str | None = None
) -> Iterator[tuple[Any, _Record]]:
    """Each record that can be read, with its content. Junk is logged if `topic` is given.

    A record of a newer format is no junk, and raises.
    """
    junk = []
    for record in records:
        try:
            content = codec.decode(record.value)
        except NewerFormatError:
            raise
        except UserError:
            junk.append(record.offset)
            continue
        yield record, content
    if junk and topic:
        log.warning(
            "Skipped %d records of %s that no worker wrote, the first at offset %d.",
            *(len(junk), topic, junk[0]),
        )
