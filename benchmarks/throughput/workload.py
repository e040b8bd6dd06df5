"""The events that every engine gets, and the decisions and totals that they must give.

Cases are numbered. Case k has its own id and the evidence of simulated case k mod POOL_CASES.
"""

import dataclasses
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
import numpy as np

from grounded_decision.cases.table import Categories
from grounded_decision.events import Evidence, evidence_of
from grounded_decision.gate import Gate
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.segments import learn_policy
from grounded_decision.policy.models import Models
from grounded_decision.reasons import reasons_in
from grounded_decision.simulate import simulate

POOL_CASES = 50_000
# Enough to certify each of 50 segments.
LEARNING_CASES = 150_000
SEGMENTS = 50
MAX_RISK = 0.05
ACCOUNTS = 100_003
MODELS = ("v1", "v2")
# The outcome window where cases settle. It is the heartbeats that keep them pending.
WINDOW_SECONDS = 1
NO_CASES = np.arange(0)


class WrongOutput(Exception):
    """An engine gave something other than what the library gives."""


class Totals(NamedTuple):
    cases: int = 0
    acts: int = 0
    errors: int = 0
    outcomes: int = 0
    settled: int = 0


class _Decision(msgspec.Struct, gc=False):
    case_id: str
    verdict: str
    reasons: tuple[str, ...]
    proposed_action: str
    params: str
    decided_at_ms: int
    evidence: Evidence


def simulate_history():
    """Shuffled, so that the cases learned from and the cases played are alike."""
    random = np.random.default_rng(0)
    count = POOL_CASES + LEARNING_CASES
    history = simulate(count, seed=0).take(random.permutation(count))
    countries = Categories.of([f"c{code:02}" for code in random.integers(SEGMENTS, size=count)])
    models = Categories.of(random.choice(MODELS, size=count).tolist())
    cases = dataclasses.replace(
        history.cases,
        fields={"country": countries, "model": models},
        numbers={"amount": random.lognormal(3.5, 1, size=count).round(2)},
    )
    return dataclasses.replace(history, cases=cases)


def case_ids(numbers):
    """Distinct ids in no order, since ascending keys would flatter the state stores."""
    scrambled = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return [b"pay-%016x" % value for value in scrambled.tolist()]


def heartbeat(through):
    """The record which says that all outcomes until then have been sent."""
    event = {"heartbeat": True, "complete_through": datetime.fromtimestamp(through, UTC)}
    return None, msgspec.json.encode(event)


def _policies(past, segment_by, targeted):
    if not targeted:
        return [learn_policy(past, RiskTarget(MAX_RISK), segment_by=segment_by)]
    targets = dict.fromkeys(past.cases.actions.names, RiskTarget(MAX_RISK))
    models = past.cases.categories("model")
    return [
        learn_policy(past.take(models.isin([model])), targets, weight_by="amount", model=model)
        for model in MODELS
    ]


class Workload:
    """`with_amounts` adds `amount` and `model` to the events; `targeted` params read them."""

    def __init__(self, history, directory, segment_by=None, with_amounts=False, targeted=False):
        past, pool = history.take(slice(POOL_CASES, None)), history.take(slice(POOL_CASES))
        policies = _policies(past, segment_by, targeted)
        directory.mkdir()
        self.fingerprints = [policy.fingerprint for policy in policies]
        self.params_paths = [directory / f"{number}.json" for number in range(len(policies))]
        for policy, path in zip(policies, self.params_paths, strict=True):
            policy.save(path)

        gate = Gate(Models.of(policies))
        masks = gate.reasons(pool.cases)
        self._acted = masks == 0
        self._correct = pool.action_was_correct == 1
        if not self._acted.any() or self._correct[self._acted].mean() < 1 - MAX_RISK:
            raise RuntimeError("The benchmark needs params that act, and that raise no alarm")
        self.act_rate = self._acted.mean()

        actions, evidence = pool.cases.actions.tolist(), list(evidence_of(pool.cases))
        columns = {"proposed_action": actions, "country": pool.cases.categories("country").tolist()}
        if with_amounts:
            columns["amount"] = pool.cases.weights("amount").tolist()
            columns["model"] = pool.cases.categories("model").tolist()
        columns["evidence"] = evidence
        # All of an event that follows its case id.
        self._tails = [
            msgspec.json.encode(dict(zip(columns, row, strict=True)))[1:]
            for row in zip(*columns.values(), strict=True)
        ]
        rows = zip(
            masks.tolist(), actions, gate.versions(pool.cases).tolist(), evidence, strict=True
        )
        self._decisions = [
            ("hold" if mask else "act", reasons_in(mask), *others) for mask, *others in rows
        ]

    def evidence(self, numbers):
        """(key, value) records, keyed by account and not by case."""
        tails = self._tails
        return [
            (b"%d" % (k % ACCOUNTS), b'{"case_id":"%b",%b' % (case_id, tails[k % POOL_CASES]))
            for k, case_id in zip(numbers.tolist(), case_ids(numbers), strict=True)
        ]

    def outcomes(self, numbers):
        words = np.where(self._correct[numbers % POOL_CASES], b"true", b"false").tolist()
        template = b'{"case_id":"%b","action_was_correct":%b}'
        return [(None, template % pair) for pair in zip(case_ids(numbers), words, strict=True)]

    def bad_evidence(self, numbers):
        """Records whose score is text, so that each needs a hold and a dead letter."""
        return [
            (key, value.replace(b'"label_score":', b'"label_score":"high","was":'))
            for key, value in self.evidence(numbers)
        ]

    def totals(self, before, decided=NO_CASES, answered=NO_CASES, settled=NO_CASES):
        """The totals once these cases are decided, answered and settled."""
        rows = answered % POOL_CASES
        return Totals(
            before.cases + len(decided),
            before.acts + int(self._acted[decided % POOL_CASES].sum()),
            before.errors + int((self._acted[rows] & ~self._correct[rows]).sum()),
            before.outcomes + len(answered),
            before.settled + len(settled),
        )

    def verify_decisions(self, records, good, bad=None):
        """Each case has exactly one decision, keyed by its id, and equal to the library's."""
        rows = dict(zip(case_ids(good), (good % POOL_CASES).tolist(), strict=True))
        if bad is not None:
            rows |= dict.fromkeys(case_ids(bad))
        decode = msgspec.json.Decoder(_Decision).decode
        for key, value in records:
            if key not in rows:
                raise WrongOutput(f"a decision is repeated or was not asked for: {value}")
            row, got = rows.pop(key), decode(value)
            found = (got.verdict, got.reasons, got.proposed_action, got.params, got.evidence)
            expected = ("hold", ("invalid_evidence",)) if row is None else self._decisions[row]
            if found[: len(expected)] != expected or got.case_id.encode() != key:
                raise WrongOutput(f"expected {expected} for {key}, got {value}")
        if rows:
            raise WrongOutput(f"{len(rows)} cases got no decision")


def verify_copies(records, sent):
    if Counter(value for _, value in records) != Counter(value for _, value in sent):
        raise WrongOutput("the records written differ from those sent")
