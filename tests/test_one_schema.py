"""The same cases give the same ids, segments and verdicts by every way in."""

import io
import json
import random
from dataclasses import replace
from decimal import Decimal
from uuid import UUID

import fastavro
import numpy as np
import polars as pl
import pytest

from grounded_decision.errors import UserError
from grounded_decision.events import decode_evidence, encode_decisions, encode_evidence
from grounded_decision.gate import Gate
from grounded_decision.history import read_history, write_history
from grounded_decision.learn import HistoricalCase, RiskTarget, history_from_columns, learn_policy
from grounded_decision.learn.historical import as_history
from grounded_decision.policy.decision import EvidenceSnapshot
from grounded_decision.policy.models import Models
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.weights import Weights
from grounded_decision.reasons import Reason, reasons_in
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


class Amounts:
    def __init__(self, rng):
        self._rng, self.values = rng, [rng.randrange(200_000) / 100 for _ in range(ROWS)]

    def typed(self):
        decimals = pl.Series([Decimal(str(each)) for each in self.values], dtype=pl.Decimal(38, 9))
        singles = pl.Series(self.values, dtype=pl.Float32)
        forms = (pl.Series(self.values), "double"), (singles, "float"), (decimals, DECIMAL)
        return self._rng.choice([*forms, (self.printed(), "string")])

    def printed(self):
        digits = self._rng.choice([".2f", ".9f", "g"])
        return pl.Series([format(amount, digits) for amount in self.values])


def for_model(policy, model, cap):
    weights = Weights(by="amount", cap=cap, typical=500.0)
    segments = {
        n: replace(each, model=model, weights=weights) for n, each in policy.segments.items()
    }
    return Policy(segments, policy.segment_by)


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
    other = random.Random(-seed - 100)
    columns = {
        "case_id": Column(rng, [WHOLE, PADDED, UUIDS], range(ROWS)),
        "kind": Column(rng, [WHOLE, PADDED, WORDS, TRUTHS], rng.choices([1, 2], k=ROWS)),
        "model": Column(other, [WHOLE, PADDED, WORDS], other.choices([1, 2, 3], k=ROWS)),
        "amount": Amounts(other),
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
    options = {"fields": ["kind", "model"], "actions": actions, "weight_by": "amount"}
    histories = [
        read_history(tmp_path / "csv", columns=own, **options),
        read_history(tmp_path / "parquet", columns=own, **options),
        read_history(tmp_path / "jsonl", columns=nested, **options),
        history_from_columns(typed()[0], columns=own, **options),
        history_from_columns({c.name: c.to_numpy() for c in typed()[0]}, columns=own, **options),
    ]
    policy = learn_policy(rng.choice(histories), RiskTarget(0.2), segment_by="kind")
    first, second, _ = sorted(set(columns["model"].spelt))
    policy = Models.of([for_model(policy, first, 1500.0), for_model(policy, second, 1900.0)])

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
        assert cases.fields["model"].tolist() == columns["model"].spelt
        # An Avro float comes with all the digits of a float32.
        assert cases.numbers["amount"] == pytest.approx(columns["amount"].values, rel=1e-7)
        assert cases.actions.tolist() == histories[0].cases.actions.tolist()
        assert Gate(policy).reasons(cases).tolist() == expected.tolist()
    assert len({history.action_was_correct.tobytes() for history in histories}) == 1
    assert events[0].faults == events[1].faults == {}
    held_for = {reason for mask in expected.tolist() for reason in reasons_in(mask)}
    assert held_for >= {Reason.UNKNOWN_MODEL, Reason.OVER_WEIGHT_CAP}

    cases = histories[0].cases
    written = encode_decisions(cases, expected, Gate(policy).versions(cases), 0).tolist()
    for row, event in enumerate(map(json.loads, written)):
        model = columns["model"].spelt[row]
        own = policy.policies.get(model)
        decision = (own or policy.newest).decide(
            EvidenceSnapshot(label_score=event["evidence"]["label_score"]),
            event["proposed_action"],
            columns["kind"].spelt[row],
            weight=columns["amount"].values[row],
            model=model,
        )
        assert list(decision.reasons) == event["reasons"]
        assert event["params"] == (own and own.fingerprint)


@pytest.fixture(scope="module")
def weighing():
    table = {
        "proposed_action": "allow",
        "label_score": [0.1] * 300,
        "action_was_correct": [True] * 300,
    }
    return for_model(learn_policy(history_from_columns(table), RiskTarget(0.2)), "v1", 100.0)


@pytest.mark.parametrize(
    ("amount", "cause"),
    [
        (None, "is missing"),
        (-0.01, "must be from 0"),
        ("5 kg", "must be a finite number"),
        (True, "must be a finite number"),
        (1e101, "must be from 0"),
    ],
)
def test_a_bad_weight_is_invalid_evidence_by_every_way_in(tmp_path, weighing, amount, cause):
    row = {"case_id": "a", "proposed_action": "allow", "label_score": 0.1, "model": "v1"}
    rows = [row | {"total": amount}, row | {"case_id": "b", "total": 5}]
    rows = [each | {"action_was_correct": True} for each in rows]
    lines, mapping = list(map(as_json, rows)), {"amount": "total"}
    (tmp_path / "jsonl").write_bytes(b"\n".join(lines))
    cells = [["" if v is None else str(v) for v in each.values()] for each in rows]
    (tmp_path / "csv").write_text("\n".join(map(",".join, [rows[0], *cells])))
    batch = decode_evidence(lines, weighing, mapping=mapping)
    assert batch.faults.keys() == {0}
    assert batch.faults[0].startswith(f"`total` {cause}")
    table = {name: [each[name] for each in rows] for name in rows[0]}
    read = [
        batch,
        history_from_columns(table, columns=mapping, fields=["model"], weight_by="amount"),
    ]
    for path in tmp_path.iterdir():
        with pytest.raises(UserError, match=f"line .: amount .*{cause}"):
            read_history(path, columns=mapping, policy=weighing)
        read.append(read_history(path, columns=mapping, policy=weighing, invalid_evidence="keep"))
    for each in read:
        held = map(reasons_in, Gate(weighing).reasons(each.cases).tolist())
        assert list(map(list, held)) == [[Reason.INVALID_EVIDENCE], []]


@pytest.mark.parametrize("name", ["h.csv", "h.jsonl", "h.parquet"])
def test_weights_and_models_are_written_and_read_back(tmp_path, weighing, name):
    (tmp_path / "own").write_text(
        "case_id;proposed_action;label_score;action_was_correct;Amount;Model\n"
        "a;allow;0,1;true;1.234,50;v1\nb;allow;0,1;true;0;\n"
    )
    history = read_history(tmp_path / "own", weight_by="amount", optional_fields=["model", "shop"])
    write_history(history, tmp_path / name)
    again = read_history(tmp_path / name, weight_by="amount", optional_fields=["model", "shop"])
    sent = [record.value for record in encode_evidence(history.cases)]
    for cases in (history.cases, again.cases, decode_evidence(sent, weighing).cases):
        assert cases.numbers["amount"].tolist() == [1234.5, 0]
        assert {name: each.tolist() for name, each in cases.fields.items()} == {"model": ["v1", ""]}
    held = Gate(weighing).reasons(decode_evidence(sent, weighing).cases)
    assert list(reasons_in(held[1])) == [Reason.UNKNOWN_MODEL]


@pytest.mark.parametrize("amounts", [("$1,234.50", "$0.99"), ("1.234,50 €", "0,99\xa0€")])
def test_amounts_may_have_the_sign_of_one_currency(tmp_path, amounts):
    def read(*cells):
        rows = [f"{n};allow;0;true;{cell}" for n, cell in enumerate(cells)]
        header = "case_id;proposed_action;label_score;action_was_correct;amount"
        (tmp_path / "own").write_text("\n".join([header, *rows]))
        return read_history(tmp_path / "own", weight_by="amount").cases.numbers["amount"].tolist()

    assert read(*amounts) == [1234.5, 0.99]
    with pytest.raises(UserError, match="line 4: amount is '£5'"):
        read(*amounts, "£5")


def test_the_model_does_not_replace_an_object_of_that_name(weighing):
    table = {"proposed_action": "allow", "label_score": [0.1], "action_was_correct": [True]}
    table |= {"case_id": ["a"], "model": ["v1"], "amount": [5]}
    cases = history_from_columns(table, fields=["model"], weight_by="amount").cases
    mapping = {"label_score": "model.risk"}
    batch = decode_evidence([encode_evidence(cases, mapping)[0].value], weighing, mapping=mapping)
    assert batch.faults == {}
    assert list(reasons_in(Gate(weighing).reasons(batch.cases)[0])) == [Reason.UNKNOWN_MODEL]


def test_objects_carry_their_weight():
    case = HistoricalCase(EvidenceSnapshot(label_score=0.1), "allow", True, "a", weight=12.5)
    assert HistoricalCase.from_dict(case.to_dict()) == case
    assert HistoricalCase.from_dict(case.to_dict() | {"weight": "heavy"}).weight is None
    assert as_history([case], "amount").cases.numbers["amount"].tolist() == [12.5]


@pytest.mark.parametrize(
    ("weight_by", "columns"),
    [
        ("action_was_correct", {}),
        ("amount", {"amount": "action_was_correct"}),
        ("lost", {"action_was_correct": "lost"}),
        ("label_score", {}),
    ],
)
def test_the_weight_is_neither_the_outcome_nor_a_field_of_the_schema(weight_by, columns):
    with pytest.raises(UserError, match=f"cannot weigh by '{weight_by}'|column is the outcome"):
        read_history("unread.csv", weight_by=weight_by, columns=columns)
