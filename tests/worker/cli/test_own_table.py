"""A real classifier's table, in its own columns, through the commands that read files."""

import json

import polars as pl
import pytest

from tests.support.episodes import SHARED_HISTORIES

FLIGHTS = SHARED_HISTORIES / "flights.parquet"
COLUMNS = "--columns case_id=flight_id,probability=p_late,label=was_late,timestamp=scheduled_at"


@pytest.mark.skipif(not FLIGHTS.exists(), reason="the real histories are not here")
def test_flights_are_learned_from_decided_and_replayed(cli):
    assert "--actions ACTION --columns case_id=flight_id" in cli("learn --max-risk 8%", FLIGHTS).err
    learned = cli(f"learn --max-risk 8% --actions promise --segment-by origin {COLUMNS}", FLIGHTS)
    assert learned.status == 0
    assert "probability that 'promise' is wrong" in learned.out

    decided = cli(f"decide --params params.json {COLUMNS}", FLIGHTS).out
    flights, decisions = (
        pl.read_parquet(FLIGHTS),
        pl.read_ndjson(decided.encode(), infer_schema_length=None),
    )
    assert decisions["case_id"].cast(pl.Int64).equals(flights["flight_id"])
    acted = flights.filter(decisions["verdict"] == "act")
    assert 0.3 < acted.height / flights.height < 1
    assert acted["was_late"].mean() <= 0.08 < flights["was_late"].mean()
    other = cli(f"decide --params params.json --actions warn {COLUMNS}", FLIGHTS)
    assert "learned with --actions promise" in other.err

    timing = "--outcome-delay 6h --outcome-window 2d"
    replayed = cli(
        f"replay --params params.json --actions promise --json {timing} {COLUMNS}", FLIGHTS
    )
    assert json.loads(replayed.out)["cases"] == flights.height
