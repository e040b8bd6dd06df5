"""The options that the control log keeps, under the names that users give them."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import msgspec

from grounded_decision.durations import format_duration
from grounded_decision.loop.records.settings import Settings


def options_of(settings: Settings, topics: Mapping[str, str]) -> dict[str, str]:
    named = msgspec.structs.asdict(settings)
    named |= msgspec.structs.asdict(named.pop("events"))
    named |= {role if "_" in role else f"{role}_topic": name for role, name in topics.items()}
    return {
        "--" + name.removesuffix("_ms").replace("_", "-"): _as_typed(name, value)
        for name, value in named.items()
    }


def changed_options(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        f"{name} from {old.get(name, 'none')} to {value}"
        for name, value in new.items()
        if old.get(name) != value
    ]


def _as_typed(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if not value:
        return "none"
    if name.endswith("_ms"):
        return format_duration(timedelta(milliseconds=value))
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
