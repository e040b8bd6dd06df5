"""What `doctor` has to say."""

from typing import Literal

import msgspec

Level = Literal["ok", "warning", "failure"]


class Finding(msgspec.Struct, frozen=True):
    check: str
    level: Level
    message: str
