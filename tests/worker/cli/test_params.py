"""The `params` commands that only read, on real Kafka."""

import msgspec

from grounded_decision.loop.control import fold
from grounded_decision.loop.control.versions import ROLLBACK_DEPTH
from grounded_decision.loop.records.control import (
    AttemptStarted,
    Candidate,
    Promotion,
    Relearn,
    Rollback,
)
from grounded_decision.policy.policy import Policy
from tests.support.control_log import ControlLog, learned, policy


def relearn(log, kind, result):
    log.operator(Relearn)
    episode = log.state.segments["de"].episode.offset
    attempt = {"segment": "de", "episode": episode, "number": 1, "data_fingerprint": "data@1"}
    log.monitor(AttemptStarted, since_cohort=0, through_cohort=1, **attempt)
    params = msgspec.Raw(result.document)
    log.monitor(kind, params=params, act_rate=0.3, incumbent_act_rate=0.2, **attempt)


def test_any_past_version_is_shown_and_saved(deployment, cli):
    log = ControlLog(policy("fr", "de"))
    # No one record holds this version: it is the first with one segment replaced.
    relearn(log, Promotion, learned(0.3))
    old = log.state.policy
    for step in reversed(range(ROLLBACK_DEPTH)):
        log.publish(policy("fr", "de", max_risk=0.05 + step / 10_000))
    relearn(log, Candidate, learned(0.7))
    assert "params show --save" in fold.refusal_of(
        log.state, Rollback(at_ms=0, by="", to=old.fingerprint)
    )
    deployment.create_topic(deployment.names.control, 1, retention_ms=-1)
    deployment.send(deployment.names.control, log.payloads)

    def show(*arguments):
        return deployment.command("params", "show", *arguments, check=False)

    shown = show(old.fingerprint, "--save", "old.json").stdout
    assert "promoted, for de" in shown
    assert shown.endswith("\n".join(old.explain()) + "\n")
    assert Policy.load("old.json").fingerprint == old.fingerprint
    shown = show(learned(0.7).fingerprint.removeprefix("params@")).stdout
    assert "awaits approval" in shown
    assert "label_score is at most 0.7 " in shown
    unknown = show("params@000000000000")
    assert (unknown.returncode, "see `params list`" in unknown.stderr) == (1, True)
