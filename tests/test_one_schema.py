"""The same cases give the same ids, segments and verdicts by every way in."""

import io
import json
import random
from decimal import Decimal
from uuid import UUID

import fastavro
import numpy as np
import polars as pl
import pytest

from grounded_decision.events import decode_evidence
from grounded_decision.gate import Gate
from grounded_decision.history import read_history
from grounded_decision.learn import RiskTarget, history_from_columns, learn_policy
from worker.kafka.serde.avro import AvroReader

ROWS = 600
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9}
# Each kind of value: its spelling from a number, then how it may be typed and how printed.
WHOLE = (
    str,
    [(int, pl.Int64, "long"), (float, pl.Float64, "double"), (Decimal, pl.Decimal(38, 9), DECIMAL)],
    ["{}", "{}.0", "{}.000000000"],
)
TEXT = (str, pl.String, "string"), (str.encode, pl.Binary, "bytes")
PADDED = ("{:05d}".format, TEXT, ["{}"])
WORDS = ("Tromsø, {}".format, TEXT, ["{}"])
UUIDS = (
    lambda n: str(UUID(int=n)),
    [TEXT[0], (lambda u: UUID(u).bytes, pl.Binary, "bytes")],
    ["{}"],
)
TRUTHS = (
    lambda n: ["false", "true"][n % 2],
    [("true".__eq__, pl.Boolean, "boolean"), (str.title, pl.String, "string")],
    ["{}", "{0[0]}"],
)


class Column:
    def __init__(self, rng, kinds, numbers):
        spell, self._types, self._prints = rng.choice(kinds)
        self._rng, self.spelt = rng, list(map(spell, numbers))

    def typed(self):
        convert, dtype, avro = self._rng.choice(self._types)
        return pl.Series(list(map(convert, self.spelt)), dtype=dtype), avro

    def printed(self):
        return pl.Series(list(map(self._rng.choice(self._prints).format, self.spelt)))


class Scores:
    def __init__(self, rng, values):
        self._rng, self._singles = rng, pl.Series(values, dtype=pl.Float32)

    def typed(self):
        shortest = self._singles.cast(pl.String).cast(pl.Float64)
        forms = (self._singles, "float"), (self._singles.cast(pl.Float64), "double")
        return self._rng.choice([*forms, (shortest, "double")])

    def printed(self):
        digits = self._rng.choice([".3f", ".9g", ".10f", ".17g"])
        return pl.Series([format(score, digits) for score in self._singles])


def as_json(row):
    def plain(value):
        if isinstance(value, bytes):
            return str(UUID(bytes=value)) if value[0] == 0 else value.decode()
        return f"{value:f}"

    return json.dumps(row, default=plain).encode()


@pytest.mark.parametrize("seed", range(12))
def test_the_same_cases_by_every_way_in(tmp_path, seed):
    rng, actions = random.Random(seed), ["allow", "decline"][: seed % 3]
    chances = [rng.choice([0.01, 0.07, 0.3, 0.64, 0.93, 0.99]) for _ in range(ROWS)]
    wrong = [int(chance in (0.3, 0.93, 0.99)) for chance in chances]
    score, outcome = ("probability", "label") if actions else ("label_score", "action_was_correct")
    columns = {
        "case_id": Column(rng, [WHOLE, PADDED, UUIDS], range(ROWS)),
        "kind": Column(rng, [WHOLE, PADDED, WORDS, TRUTHS], rng.choices([1, 2], k=ROWS)),
        score: Scores(rng, chances),
        outcome: Column(rng, [TRUTHS, WHOLE], [each ^ (not actions) for each in wrong]),
    }
    if not actions:
        columns["proposed_action"] = Column(
            rng, [WHOLE, WORDS, TRUTHS], rng.choices([0, 1], k=ROWS)
        )
    own = {name: f"own_{name}" for name in columns}
    nested = {name: f"data.{path}" for name, path in own.items()}

    def typed():
        forms = {own[name]: column.typed() for name, column in columns.items()}
        fields = [{"name": name, "type": form[1]} for name, form in forms.items()]
        return pl.DataFrame({name: form[0] for name, form in forms.items()}), fields

    def printed():
        return pl.DataFrame({own[name]: column.printed() for name, column in columns.items()})

    def as_objects():
        rows = rng.choice([typed()[0], printed()]).iter_rows(named=True)
        return [as_json({"data": row}) for row in rows]

    printed().write_csv(tmp_path / "csv")
    typed()[0].write_parquet(tmp_path / "parquet")
    (tmp_path / "jsonl").write_bytes(b"\n".join(as_objects()))
    options = {"fields": ["kind"], "actions": actions}
    histories = [
        read_history(tmp_path / "csv", columns=own, **options),
        read_history(tmp_path / "parquet", columns=own, **options),
        read_history(tmp_path / "jsonl", columns=nested, **options),
        history_from_columns(typed()[0], columns=own, **options),
        history_from_columns({c.name: c.to_numpy() for c in typed()[0]}, columns=own, **options),
    ]
    policy = learn_policy(rng.choice(histories), RiskTarget(0.2), segment_by="kind")

    frame, fields = typed()
    inner = {"type": "record", "name": "Data", "fields": fields}
    schema = {"type": "record", "name": "Event", "fields": [{"name": "data", "type": inner}]}
    from_avro, parsed, in_avro = AvroReader([json.dumps(schema)]), fastavro.parse_schema(schema), []
    for row in frame.iter_rows(named=True):
        fastavro.schemaless_writer(buffer := io.BytesIO(), parsed, {"data": row})
        in_avro.append(from_avro(buffer.getvalue()))
    events = [decode_evidence(each, policy, mapping=nested) for each in (as_objects(), in_avro)]

    expected = Gate(policy).reasons(histories[0].cases)
    assert 0 < np.count_nonzero(expected) < ROWS
    for cases in (each.cases for each in histories + events):
        assert cases.case_ids.tolist() == columns["case_id"].spelt
        assert cases.fields["kind"].tolist() == columns["kind"].spelt
        assert cases.actions.tolist() == histories[0].cases.actions.tolist()
        assert Gate(policy).reasons(cases).tolist() == expected.tolist()
    assert len({history.action_was_correct.tobytes() for history in histories}) == 1
