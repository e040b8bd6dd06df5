from datetime import timedelta

import pytest

from grounded_decision.durations import format_duration, parse_duration
from grounded_decision.errors import UserError


@pytest.mark.parametrize(
    ("text", "seconds", "shortest"),
    [
        ("500ms", 0.5, "500ms"),
        ("0s", 0, "0s"),
        ("90 s", 90, "90s"),
        ("120s", 120, "2m"),
        ("1.5h", 5400, "90m"),
        ("60d", 60 * 86400, "60d"),
        ("10y", 3650 * 86400, "10y"),
    ],
)
def test_durations_read_and_print(text, seconds, shortest):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(parse_duration(text)) == shortest


@pytest.mark.parametrize("text", ["", "30", "-1s", "3M", "1,5h", "1h30m", "nans", "9" * 15 + "y"])
def test_anything_else_is_refused(text):
    with pytest.raises(UserError, match=r"duration|limit"):
        parse_duration(text)
