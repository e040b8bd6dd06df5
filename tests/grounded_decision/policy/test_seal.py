import json
from dataclasses import fields, replace

import msgspec
import pytest

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.records.control import Rollback
from grounded_decision.policy import seal
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.seal import NO_SEAL, read_sealed, seal_of
from tests.support.control_log import ControlLog, by_action, changed, policy, weighted

KINDS = [
    policy(),
    policy("NO", "SE", certified=False),
    by_action(allow=0.01, block=0.2),
    changed(weighted("NO", "SE"), model="v2", cluster_by="card", required_fields=("country",)),
]


def stored(params):
    raw = msgspec.Raw(params.to_json().strip())
    return raw, seal_of(raw)


@pytest.fixture
def parsed(monkeypatch):
    seen, parse = [], Policy.from_json
    monkeypatch.setattr(Policy, "from_json", lambda data: seen.append(data) or parse(data))
    return seen


@pytest.mark.parametrize("params", KINDS)
def test_sealed_params_are_the_same_whatever_is_asked_first(params):
    raw, sealed = stored(params)
    name, learned = list(params.segments.items())[-1]
    for key in ("fingerprint", "document", "actions", *(f.name for f in fields(LearnedParameters))):
        assert getattr(read_sealed(raw, sealed).segments[name], key) == getattr(learned, key)
    assert read_sealed(raw, sealed) == params == read_sealed(raw, sealed)
    assert read_sealed(raw, sealed) == read_sealed(raw, sealed) != changed(params, seed=7)
    assert read_sealed(raw, sealed).to_json() == params.to_json()
    copy = replace(read_sealed(raw, sealed).segments[name], seed=7)
    assert copy.fingerprint == replace(learned, seed=7).fingerprint != learned.fingerprint


@pytest.mark.parametrize("params", KINDS)
def test_a_start_parses_only_the_version_that_it_uses_and_can_still_go_back(params, parsed):
    written, versions = ControlLog(max_risk=0.2), [changed(params, seed=n) for n in range(5)]
    for version in versions:
        written.publish(version)
    parsed.clear()
    log = ControlLog(max_risk=0.2)
    for payload in written.payloads[1:]:
        log.append(payload)
    assert [each.fingerprint for each in log.state.versions] == [v.fingerprint for v in versions]
    log.operator(Rollback, to=versions[1].fingerprint)
    assert not parsed
    assert log.state.policy == versions[1]
    assert len(parsed) == 1


def test_params_edited_after_they_were_sealed_are_checked_again():
    raw, sealed = stored(policy())
    edited = msgspec.Raw(bytes(raw).replace(b"0.98,", b"0.985,"))
    assert read_sealed(edited, sealed).fingerprint == Policy.from_json(bytes(edited)).fingerprint
    faulty = msgspec.Raw(bytes(raw).replace(b"0.98,", b"7,"))
    assert seal_of(faulty) == NO_SEAL
    with pytest.raises(UserError, match="calibration_scores of 'allow'"):
        read_sealed(faulty, sealed)


def test_a_damaged_seal_is_ignored():
    raw, sealed = stored(policy())
    for other in (b"null", b"[1,{}]", b'"text"', bytes(sealed).replace(b"0.05", b"0.5")):
        assert read_sealed(raw, msgspec.Raw(other)).target == policy().target


def test_the_seal_of_a_release_that_knows_more_keys_is_not_taken_on_trust(monkeypatch):
    document = weighted().to_dict()
    document["parameters"]["a_later_check"] = 1
    raw = msgspec.Raw(json.dumps(document))
    with monkeypatch.context() as later:
        later.setattr(seal, "_KEYS_KNOWN", seal._KEYS_KNOWN + 1)
        later.setattr(Policy, "from_json", lambda _: weighted())
        sealed = seal_of(raw)
    with pytest.raises(NewerFormatError, match="a_later_check"):
        read_sealed(raw, sealed)
