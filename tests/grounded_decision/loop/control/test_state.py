import random
from pathlib import Path

import msgspec
import pytest

from grounded_decision.loop.control import fold
from grounded_decision.loop.control.lifecycle import Phase
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import (
    Alarm,
    Approve,
    AttemptFinished,
    AttemptStarted,
    Candidate,
    Configure,
    EpisodeOpened,
    Hold,
    Promotion,
    Publish,
    Relearn,
    Resume,
    Rollback,
    Skip,
    decode_record,
    encode_record,
)
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.reasons import BIT, Reason
from tests.support.control_log import START_MS, ControlLog, learned, policy

HELD, ALARMED = BIT[Reason.OPERATOR_HOLD], BIT[Reason.RISK_ABOVE_TARGET]
V1, V2, V3 = (policy(acts_below=share) for share in (0.5, 0.6, 0.7))
FIXTURE = Path(__file__).parents[3] / "fixtures" / "format-1" / "control-log.jsonl"


def alarm(log, **fields):
    log.monitor(Alarm, lower_bound=0.06, **fields)


def attempt(log, number=1, segment="", data="data@1"):
    episode = log.state.segments[segment].episode.offset
    return {"segment": segment, "episode": episode, "number": number, "data_fingerprint": data}


def start(log, **fields):
    fields = attempt(log, **fields)
    log.monitor(AttemptStarted, since_cohort=0, through_cohort=1, **fields)
    return fields


def certify(log, fields, kind=Promotion, acts_below=0.3, **more):
    params = msgspec.Raw(msgspec.json.encode(learned(acts_below).to_dict()))
    log.monitor(kind, params=params, act_rate=0.3, incumbent_act_rate=0.5, **fields, **more)


def test_an_alarm_holds_until_a_promotion_which_restarts_the_statistic():
    log = ControlLog(V1)
    alarm(log)
    segment = log.state.segments[""]
    assert (log.state.holds(), segment.episode.cause) == ([ALARMED], "alarm")
    assert log.state.activation == segment.episode.offset == 2

    fields = start(log)
    assert log.state.activation == 2
    certify(log, fields)
    assert log.state.holds() == [0]
    assert log.state.policy.fingerprint == learned(0.3).fingerprint
    assert segment.restart == log.state.activation == 4

    certify(log, start(log, number=2), acts_below=0.4)
    assert (segment.restart, log.state.activation, log.state.promotions) == (4, 6, 2)


def test_options_decide_whether_an_alarm_holds_and_relearns():
    log = ControlLog(V1, on_alarm="continue", relearn=False)
    alarm(log)
    assert (log.state.holds(), log.state.segments[""].episode) == ([0], None)
    log.configure()
    assert log.state.holds() == [ALARMED]
    assert log.state.segments[""].episode.cause == "alarm"


def test_a_cold_start_opens_an_episode_and_certifies_itself():
    log = ControlLog(max_risk=0.05)
    assert (log.state.policy, log.state.holds()) == (None, [0])
    certify(log, start(log))
    assert log.state.policy.certified


def test_a_restart_of_run_undoes_nothing():
    log = ControlLog(V1)
    log.publish(V2)
    log.operator(Hold)
    activation = log.state.activation
    log.configure(audit_key="another")
    log.publish(V1, only_if_new=True)
    assert (log.state.policy.fingerprint, log.state.holds()) == (V2.fingerprint, [HELD])
    assert (log.state.activation, list(log.state.refused)) == (activation, [])
    log.configure(audit_key="another", window=100)
    assert (log.state.audit_key, log.state.settings.window) == ("key", 100)


def test_a_truncated_version_is_refused_visibly_and_the_hold_survives_a_rollback():
    log = ControlLog(V1)
    log.publish(V2)
    log.operator(Hold, note="incident")
    whole = encode_record(Publish(at_ms=0, by="ada", params=msgspec.Raw(V3.to_json())))
    log.append(whole[:-50])
    log.operator(Publish, params=msgspec.Raw(b'{"status": "certified"}'))
    log.operator(Rollback)
    assert [refused.offset for refused in log.state.refused] == [4, 5]
    assert (log.state.policy.fingerprint, log.state.holds()) == (V1.fingerprint, [HELD])


def test_rollbacks_go_further_back_and_never_forward():
    log = ControlLog(V1)
    log.publish(V2)
    log.publish(V3)
    log.operator(Rollback)
    log.operator(Rollback)
    assert log.state.policy.fingerprint == V1.fingerprint
    assert "no earlier" in fold.refusal_of(log.state, Rollback(at_ms=0, by="ada"))
    log.operator(Rollback, to=V3.fingerprint.removeprefix("params@").upper())
    assert [(v.origin, v.in_force) for v in log.state.versions][2:] == [
        ("published", False),
        ("rolled_back", False),
        ("rolled_back", False),
        ("rolled_back", True),
    ]
    assert log.state.policy.fingerprint == V3.fingerprint


def test_a_rollback_stands_against_a_promotion_on_its_way():
    log = ControlLog(V1)
    log.publish(V2)
    alarm(log)
    fields, based_on = start(log), log.state.offset
    log.operator(Rollback)
    certify(log, fields, based_on=based_on)
    certify(log, fields)
    assert (log.state.policy.fingerprint, log.state.promotions) == (V1.fingerprint, 0)


def test_a_result_overtaken_by_a_hold_must_be_written_again():
    log = ControlLog(max_risk=0.05)
    fields, based_on = start(log), log.state.offset
    log.operator(Hold)
    certify(log, fields, based_on=based_on)
    assert log.state.policy is None
    certify(log, fields)
    assert (log.state.promotions, log.state.holds()) == (1, [HELD])


def test_two_monitors_give_one_alarm_and_one_promotion_for_each_attempt():
    log = ControlLog(V1)
    alarm(log)
    alarm(log, based_on=1)
    first, second = start(log), start(log, data="data@2")
    certify(log, second, acts_below=0.9)
    certify(log, first)
    certify(log, first, acts_below=0.8)
    certify(log, start(log, data="data@3"), acts_below=0.7)
    alarm(log, based_on=1)
    assert (log.state.alarms, log.state.promotions) == (1, 1)
    assert log.state.policy.fingerprint == learned(0.3).fingerprint


def test_manual_promotion_waits_for_approval_of_the_named_candidate():
    log = ControlLog(V1, promote="manual")
    alarm(log)
    certify(log, start(log), Candidate)
    candidate = log.state.versions[-1]
    assert (candidate.origin, candidate.act_rate, candidate.incumbent_act_rate) == (
        "candidate",
        0.3,
        0.5,
    )
    log.operator(Approve, fingerprint=V3.fingerprint)
    assert log.state.holds() == [ALARMED]
    log.operator(Approve, fingerprint=candidate.fingerprint)
    assert (log.state.holds(), log.state.versions[-1].origin) == ([0], "approved")


def test_an_alarm_discards_a_candidate_learned_before_it():
    log = ControlLog(V1, promote="manual")
    log.operator(Relearn)
    certify(log, start(log), Candidate)
    alarm(log)
    assert fold.refusal_of(log.state, Approve(at_ms=0, by="ada")) == "no candidate awaits approval"


def test_lifting_a_hold_does_not_clear_an_alarm_behind_it():
    log = ControlLog(V1)
    log.operator(Hold)
    alarm(log)
    log.operator(Resume)
    assert (log.state.holds(), log.state.segments[""].restart) == ([ALARMED], 1)
    log.operator(Resume)
    assert (log.state.holds(), log.state.segments[""].restart) == ([0], 5)
    assert "no hold" in fold.refusal_of(log.state, Resume(at_ms=0, by="ada"))


def test_segments_alarm_apart_and_a_rollback_clears_only_what_it_changes():
    log = ControlLog(policy("de", "fr", "uk"))
    alarm(log, segment="de")
    fields, based_on = start(log, segment="de"), log.state.offset
    alarm(log, segment="fr")
    assert log.state.holds() == [ALARMED, ALARMED, 0]
    certify(log, fields, based_on=based_on)
    assert log.state.holds() == [0, ALARMED, 0]
    log.operator(Rollback)
    assert log.state.holds() == [0, ALARMED, 0]
    assert "'de', 'fr', 'uk'" in fold.refusal_of(log.state, Hold(at_ms=0, by="ada", segment="DE"))


def test_a_segments_hold_covers_everything_once_the_segments_change():
    log = ControlLog(policy("de", "fr"))
    log.operator(Hold, segment="fr")
    assert log.state.holds() == [0, HELD]
    log.publish(V1)
    assert log.state.holds() == [HELD]


def test_params_learned_for_a_looser_target_are_refused():
    log = ControlLog(policy(max_risk=0.1), max_risk=0.05)
    assert log.state.policy is None
    assert "--max-risk" in log.state.refused[0].why


def test_the_schedule_never_replaces_an_episode_that_has_made_no_attempt():
    log = ControlLog(V1, relearn_every_ms=DAY_MS)
    log.now_ms += DAY_MS
    log.monitor(EpisodeOpened)
    log.now_ms += 5 * DAY_MS
    log.monitor(EpisodeOpened)
    assert log.state.segments[""].episode.offset == 2
    log.monitor(AttemptFinished, result="no_gain", **start(log))
    log.monitor(EpisodeOpened)
    assert log.state.segments[""].episode.offset == 6


def test_a_record_of_a_newer_format_holds_everything_until_it_is_skipped():
    log = ControlLog(V1)
    log.append(b'{"type": "something_new", "format": 3}')
    log.operator(Resume)
    assert (log.state.holds(), log.state.activation) == ([HELD], 2)
    assert "upgrade" in fold.refusal_of(log.state, Resume(at_ms=0, by="ada"))

    log.operator(Hold, note="waited behind it")
    log.operator(Skip, offset=1)
    assert "`resume --skip-record 2`" in log.state.newer_format.why
    log.operator(Skip, offset=2)
    assert (log.state.newer_format, log.state.activation) == (None, 6)
    assert log.state.operator_holds[None].note == "waited behind it"
    log.operator(Resume)
    assert log.state.holds() == [0]


def test_params_above_a_lowered_max_risk_are_held():
    log = ControlLog(V1)
    log.configure(max_risk=0.01)
    assert log.state.holds() == [BIT[Reason.NO_CERTIFICATE]]
    assert log.state.phase(log.state.segments[""]) == Phase.NO_CERTIFICATE
    log.configure(max_risk=0.05)
    assert log.state.holds() == [0]


@pytest.mark.parametrize(
    "payload",
    [
        None,
        b'{"format":2}',
        b'{"format":9}',
        b"",
        b"\xff",
        b"[]",
        b"[" * 100_000,
        b'{"format": 1, "type": "hold", "by": "\xff"}',
    ],
    ids=range(8),
)
def test_a_damaged_record_is_refused_and_changes_nothing(payload):
    log = ControlLog(V1)
    log.append(payload)
    assert (log.state.offset, log.state.activation, len(log.state.refused)) == (2, 1, 1)


def test_no_corruption_of_a_log_raises():
    rng, payloads = random.Random(0), FIXTURE.read_bytes().splitlines()
    for _ in range(150):
        state = ControlState()
        for offset, payload in enumerate(payloads):
            if rng.random() < 0.2:
                at = rng.randrange(len(payload))
                payload = payload[:at] + bytes([rng.choice(b'09-e"x{')]) + payload[at + 1 :]
            fold.apply(state, offset, payload)
        assert len(state.holds()) == len(state.segments)
        assert state.offset == len(payloads) - 1


def test_a_format_1_log_with_every_kind_of_record_still_opens():
    state, payloads = ControlState(), FIXTURE.read_bytes().splitlines()
    for offset, payload in enumerate(payloads):
        fold.apply(state, offset, payload)
    assert len({type(decode_record(payload)) for payload in payloads}) == 13
    assert (list(state.refused), state.alarms, state.promotions) == ([], 1, 2)
    assert [version.origin for version in state.versions] == [
        "published",
        "promoted",
        "approved",
        "rolled_back",
    ]
    assert state.segments[""].episode.opened_at_ms == START_MS + DAY_MS


def test_a_worker_without_the_monitor_role_loses_a_race_to_configure():
    def configure(on_alarm, only_if_first):
        settings = Settings(outcome_window_ms=1000, on_alarm=on_alarm)
        fields = {"at_ms": 1, "by": "run", "audit_key": "key", "topics": {}}
        return encode_record(Configure(settings=settings, only_if_first=only_if_first, **fields))

    records = [configure("continue", only_if_first=False), configure("hold", only_if_first=True)]
    for order in (records, records[::-1]):
        state = ControlState()
        for offset, record in enumerate(order):
            fold.apply(state, offset, record)
        assert state.settings.on_alarm == "continue"
