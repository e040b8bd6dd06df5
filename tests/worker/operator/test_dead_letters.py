import base64
import json

import pytest

from tests.support.events import evidence, outcome
from tests.support.registry import evidence_schema
from worker.cli.app import run_command

LONG_AGO_MS = 1_700_000_000_000


@pytest.fixture
def command(deployment, capsys):
    def run(*arguments, status=0):
        place = "--broker", deployment.broker, "--app", deployment.names.app
        code = run_command(["dead-letters", *map(str, arguments), *place])
        said = "".join(capsys.readouterr())
        assert code == status, said
        return said

    return run


def save(path, letters):
    """As an editor on Windows would."""
    lines = [line if isinstance(line, str) else json.dumps(line) for line in letters]
    path.write_bytes(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode())


def test_list_mend_and_resend(deployment, with_params, command, tmp_path, apicurio):
    names, file = deployment.names, tmp_path / "letters.jsonl"
    deployment.create_topic(names.outcomes, 1, retention_ms=-1)
    worker = deployment.worker(*with_params).wait_until_ready()
    assert command("list") == "There are no dead letters.\n"
    in_avro = apicurio.writer(evidence_schema())(evidence("avro"))
    bad = [evidence("a", "low", note="\x9b2J"), b"\x1b[2J", None, in_avro, b" " * 999_000]
    deployment.send(
        names.evidence, bad, key=lambda _: b"\xff", partition=3, message_max_bytes=2**20
    )
    producer = deployment.producer()
    late = json.dumps(outcome("a", "pending")).encode()
    producer.produce(names.outcomes, late, b"key", timestamp=LONG_AGO_MS)
    producer.produce(names.outcomes, json.dumps(outcome("a", False)).encode())
    assert producer.flush(30) == 0
    worker.wait_for_metric("dead_letters_total", 6)

    counted = command("list", "-o", file, "--schema-registry", apicurio.url)
    assert f"1  {names.evidence}: the record has no value\n" in counted
    assert "6  in all" in counted
    assert "\x9b" not in file.read_text()
    letters = sorted(map(json.loads, file.read_text().splitlines()), key=lambda x: x["topic"])
    typo, text, empty, binary, cut, label = letters
    assert (typo["value"], typo["partition"], typo["offset"]) == (bad[0], 3, 0)
    assert (text["value"], "value" in empty) == ("\x1b[2J", False)
    assert base64.b64decode(binary["value_base64"]) == in_avro
    assert binary["decoded"]["case_id"] == "avro"
    assert (cut["cut_from_bytes"], label["timestamp_ms"]) == (999_000, LONG_AGO_MS)
    assert json.loads(command("list", "--json", "--topic", names.outcomes)) == label
    assert command("list", "--json", "--since", "1ms") == ""

    typo["value"]["evidence"]["label_score"] = 0.1
    label["value"]["action_was_correct"] = True
    elsewhere = {"topic": names.evidence, "value": evidence("b")}
    problems = [
        (text, "not valid JSON"),
        (empty, "no value"),
        (binary, "set --schema-registry"),
        (cut | {"value": evidence("c")}, "the record was cut"),
        (typo | {"value": evidence("d")}, "line 1 mends the same record"),
        (elsewhere | {"topic": names.control}, "`topic` must be"),
        (elsewhere | {"partition": 6}, "has no partition 6"),
        (elsewhere | {"value_base64": "e30="}, "keep one"),
        (elsewhere | {"vaule": 1}, "unknown field `vaule`"),
        (
            elsewhere | {"value": evidence("e") | {"evidence": {"label_score": 0, "p_hat": 2}}},
            "p_hat",
        ),
        ('{"topic": ', "not a line of"),
        ('{"value": ' + "[" * 100_000, "not a line of"),
    ]
    save(file, [typo, label, *(letter for letter, _ in problems)])
    first, *lines = command("resend", file, status=1).splitlines()
    assert first.startswith("Error: Nothing was sent.")
    for number, (line, (_, said)) in enumerate(zip(lines, problems, strict=True), 3):
        assert line.startswith(f"  line {number}: ")
        assert said in line
    assert (len(deployment.read(names.evidence)), len(deployment.read(names.outcomes))) == (
        5,
        2,
    )

    save(file, [typo, label, typo])
    assert command("resend", file) == f"Sent 1 to {names.evidence} and 1 to {names.outcomes}.\n"
    decisions = deployment.wait_for_decisions(2)
    assert [(d["case_id"], d["verdict"]) for d in decisions] == [("a", "hold"), ("a", "act")]
    worker.wait_for_metric("outcomes_total", 2)
    # The mended outcome is the older one, so the revision stands.
    deployment.wait_for_status(cases=1, acts=1, errors=1)
    assert deployment.read(names.outcomes)[-1].timestamp()[1] == LONG_AGO_MS

    save(file, [binary])
    command("resend", file, "--schema-registry", apicurio.url)
    again = deployment.read(names.evidence)[-1]
    assert (again.key(), again.value(), again.partition()) == (b"\xff", in_avro, 3)

    deployment.configure_topic(names.evidence, "max.message.bytes", 100)
    save(file, [label, elsewhere])
    assert "1 of 2 records were sent; not confirmed are lines 2." in command(
        "resend", file, status=1
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [(None, "Cannot read"), (b"\n", "holds no dead letters"), ("{}".encode("utf-16"), "in UTF-8")],
)
def test_a_file_that_is_none_is_named(tmp_path, capsys, content, said):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    line = ["dead-letters", "resend", str(tmp_path / "file"), "--broker", "127.0.0.1:1"]
    assert run_command(line) == 1
    assert said in capsys.readouterr().err
