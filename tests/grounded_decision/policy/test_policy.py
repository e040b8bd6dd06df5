import codecs
import copy
import json
import math
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from grounded_decision import EvidenceSnapshot, Limits, decide
from grounded_decision.errors import UserError
from grounded_decision.gate import Gate
from grounded_decision.learn import LearnedParameters, Policy, RiskTarget, learn_policy
from tests.support.populations import with_graph

SAMPLES = Path(__file__).parents[2] / "fixtures/format-1"
PLAIN = (SAMPLES / "params.json").read_bytes()
SEGMENTED = (SAMPLES / "params-segmented.json").read_bytes()


def edited(data, path, value):
    """The file with the value at a dotted path replaced or, for `...`, removed."""
    place = document = json.loads(data)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        place = place[key]
    if value is ...:
        del place[last]
    else:
        place[last] = value
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [("params.json", "params@a2447d87e583"), ("params-segmented.json", "params@cf107ab8ed84")],
)
def test_stored_files_open_with_their_fingerprints_and_act(name, fingerprint):
    policy = Policy.load(SAMPLES / name)
    assert policy.fingerprint == fingerprint
    assert policy.to_json() == (SAMPLES / name).read_bytes()
    good = EvidenceSnapshot(150, 30.0, 1.0, 1.0, 0.3, label_score=0.01, support=1.0)
    assert policy.decide(good, "allow").verdict == "act"
    assert policy.decide(replace(good, label_score=-1), "allow").reasons == ("invalid_evidence",)


def test_a_file_with_only_the_basic_keys_loads_and_fails_closed():
    learned = Policy.load(SAMPLES / "params-minimal.json").segments[""]
    assert (learned.minimum_support, learned.grid.minimum_supports) == (0, (0,))
    assert (learned.procedure, learned.limits()) == ("bonferroni", Limits(-2, 0, 0.25, 0))
    for score, action, reasons in [
        (0.3, "allow", ()),
        (0.31, "allow", ("unusual_case",)),
        (-1, "allow", ("invalid_evidence",)),
        (0.1, "block", ("unknown_action",)),
    ]:
        evidence = learned.apply(EvidenceSnapshot(label_score=score), action)
        assert decide(evidence, learned.limits()).reasons == reasons


@pytest.mark.parametrize("segment_by", [None, "proposed_action"])
@pytest.mark.parametrize("recipe", ["wide", "classic"])
def test_what_is_saved_loads_as_it_was(tmp_path, recipe, segment_by):
    history = with_graph().draw(np.random.default_rng(0), 3_000)
    policy = learn_policy(history, RiskTarget(0.05), recipe=recipe, segment_by=segment_by)
    policy.save(tmp_path / "params.json")
    loaded = Policy.load(tmp_path / "params.json")
    assert (loaded, loaded.fingerprint) == (policy, policy.fingerprint)
    assert json.loads(policy.to_json()) == policy.to_dict()
    masks = Gate(policy).reasons(history.cases)
    assert (Gate(pickle.loads(pickle.dumps(policy))).reasons(history.cases) == masks).all()


def test_without_segments_the_policy_is_its_params():
    learned = LearnedParameters.from_dict(json.loads(PLAIN))
    assert Policy.from_json(PLAIN).fingerprint == learned.fingerprint
    assert replace(learned, conformal_alpha=0.5).fingerprint != learned.fingerprint
    with pytest.raises(UserError, match="Policy"):
        LearnedParameters.from_dict(json.loads(SEGMENTED))


@pytest.mark.parametrize("data", [PLAIN, SEGMENTED], ids=["plain", "segmented"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: json.dumps(json.loads(data), sort_keys=True).encode(),
        lambda data: data.replace(b".0,", b","),
    ],
    ids=["BOM and CRLF", "UTF-16", "sorted keys", "whole floats as integers"],
)
def test_a_file_as_editors_save_it_is_the_same_version(data, saved):
    assert Policy.from_json(saved(data)).fingerprint == Policy.from_json(data).fingerprint


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("format_version", 3, "upgrade"),
        ("format_version", "1", "format_version"),
        ("status", "fine", "status"),
        ("parameters", ..., "parameters"),
        ("parameters.conformal_alpha", 1.5, "conformal_alpha"),
        ("parameters.conformal_alpha", "0.1", "conformal_alpha"),
        ("parameters.conformal_alpha", ..., "conformal_alpha"),
        ("parameters.reconstruction_margin", math.nan, "reconstruction_margin"),
        ("parameters.operational_fk_prefactor", -1, "operational_fk_prefactor"),
        ("parameters.decision_line", 7, "decision_line"),
        ("parameters.minimum_support", math.inf, "minimum_support"),
        ("parameters.minimum_suport", 0.5, "minimum_suport"),
        ("parameters.require_support", "false", "require_support"),
        ("parameters.calibration_scores.allow.3", math.nan, "calibration_scores of 'allow'"),
        ("parameters.calibration_scores.allow.3", 9, "calibration_scores of 'allow'"),
        ("parameters.calibration_scores.allow", ..., "calibration_scores lacks"),
        ("provenance.target.max_risk", 5, "max_risk"),
        ("provenance.target.confidence", 1, "confidence"),
        ("provenance.target.confidence", ..., "confidence"),
        ("provenance.target.measure", "recall", "measure"),
        ("provenance.target.measure", ..., "measure"),
        ("provenance.risk_split.errors", 10**6, "risk_split"),
        ("provenance.split_sizes.risk", -1, "split_sizes.risk"),
        ("provenance.grid.conformal_alphas", [], "conformal_alphas"),
    ],
)
def test_damage_is_refused_by_name(path, value, named):
    with pytest.raises(UserError, match=named):
        Policy.from_json(edited(PLAIN, path, value))


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("segments", [], "1 to 64 segments"),
        ("segment_by", ..., "segment_by"),
        ("segments.1.segment", "allow", "'allow' is given twice"),
        ("segments.1.parameters.conformal_alpha", -1, "segment 'block': conformal_alpha"),
        ("segments.1.provenance.target.max_risk", 0.5, "same target"),
    ],
)
def test_damage_to_segments_is_refused_by_name(path, value, named):
    with pytest.raises(UserError, match=named):
        Policy.from_json(edited(SEGMENTED, path, value))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PLAIN[:300], "not valid JSON"),
        (b"", "not valid JSON"),
        (b"\x1f\x8b\x08\xff", "not valid JSON"),
        (b"[]", "JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * 16_000_001, "too large"),
        (PLAIN.replace(b'"status"', b'"status": "x", "status"'), "'status' is given twice"),
    ],
    ids=range(7),
)
def test_what_is_not_a_params_file_is_refused_with_its_path(tmp_path, data, cause):
    (tmp_path / "p.json").write_bytes(data)
    with pytest.raises(UserError, match=rf"p\.json.*{cause}"):
        Policy.load(tmp_path / "p.json")


def test_any_value_anywhere_gives_working_params_or_a_refusal():
    def paths(node, prefix=""):
        keys = node if isinstance(node, dict) else range(min(len(node), 1))
        for key in keys:
            yield f"{prefix}{key}"
            if isinstance(node[key], dict | list):
                yield from paths(node[key], f"{prefix}{key}.")

    values = [..., None, True, 0, -1, 10**400, 1e308, math.nan, "", "\ud800", "\x1b[2J", [], {}]
    cases, loaded = with_graph(size=20).members.cases, 0
    for path in paths(json.loads(SEGMENTED)):
        for value in values:
            try:
                policy = Policy.from_json(edited(SEGMENTED, path, copy.copy(value)))
            except UserError:
                continue
            loaded += 1
            assert all(line.isprintable() for line in policy.explain())
            assert Policy.from_json(policy.to_json()).fingerprint == policy.fingerprint
            assert len(Gate(policy).reasons(cases)) == 20
    assert loaded > 50


def test_replacing_a_segment_keeps_the_order_and_the_number():
    policy = Policy.from_json(SEGMENTED)
    changed = policy.with_segment("allow", policy.segments["block"])
    assert list(changed.segments) == ["allow", "block"]
    assert changed.fingerprint != policy.fingerprint
    with pytest.raises(UserError, match="no segment 'refund'"):
        policy.with_segment("refund", policy.segments["block"])


@pytest.mark.parametrize("data", [PLAIN, SEGMENTED], ids=["plain", "segmented"])
def test_the_explanation_gives_the_promise_the_rule_and_the_assumptions(data):
    policy = Policy.from_json(data)
    text = "\n".join(policy.explain())
    assert "with 95% confidence, at most 10% of automatic actions are wrong" in text
    for words in ("acted on when", "optimistic", "independent", "unchanged", "average", "seeds"):
        assert words in text
    assert policy.fingerprint in text
