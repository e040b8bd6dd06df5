"""A seeded feed with the flaws of a real one, sent at a steady rate until it is told to end."""

import functools
import random
import threading
import time
from collections import defaultdict, deque
from dataclasses import replace
from datetime import UTC, datetime
from itertools import repeat

import msgspec
import numpy as np
from confluent_kafka import KafkaError

from grounded_decision.events import evidence_of
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.segments import learn_policy
from grounded_decision.simulate import simulate

POOL_CASES = 50_000
LEARNING_CASES = 3000
TICK_S = 0.1
# A case's evidence goes out this many ticks after it is made, and all else within SPREAD_TICKS.
EVIDENCE_TICK, SPREAD_TICKS = 10, 40
HEARTBEAT_TICKS = 5
STUCK_AFTER_S = 20

BAD, SENT_TWICE = 0.01, 0.02
EARLY, DUPLICATED, REVISED, UNREPORTED = 0.05, 0.05, 0.05, 0.005

_BAD_EVIDENCE = (
    b"\xff\xfenot JSON %b",
    b'["%b"]',
    b'{"id":"%b","proposed_action":"allow","evidence":{"label_score":0.01}}',
    b'{"case_id":"%b","proposed_action":"allow","evidence":{"label_score":NaN}}',
    b'{"case_id":"%b","proposed_action":"allow","evidence":{"label_score":-1}}',
    b'{"case_id":"%b","proposed_action":"allow","evidence":{}}',
    None,
)
_BAD_OUTCOMES = (
    b'{"case_id":"%b","action_was_correct":"maybe"}',
    b'{"case_id":"%b","action_was_correct":2}',
    b'{"case_id":"%b","action_was_correct":null}',
    b'{"case_id":"%b","action_was_corr',
    None,
)
_OUTCOME = b'{"case_id":"%b","action_was_correct":%b,"timestamp":"2020-01-01T00:00:0%dZ"}'


class Pool:
    """Simulated cases to draw from, and params learned from others like them."""

    bad_evidence = _BAD_EVIDENCE

    def __init__(self):
        history = simulate(LEARNING_CASES + POOL_CASES)
        self.policy = learn_policy(history.take(slice(LEARNING_CASES)), RiskTarget(0.05))
        rest = history.take(slice(LEARNING_CASES, None))
        self._correct = rest.action_was_correct.astype(bool).tolist()
        self._templates = _templates(rest.cases)

    @staticmethod
    def case_id(number):
        """In no order, as UUIDs come, which is the hard case for the store."""
        return b"pay-%016x" % (number * 0x9E3779B97F4A7C15 % 2**64)

    def evidence(self, number):
        return self._templates[number % POOL_CASES] % self.case_id(number)

    def outcome(self, number, flipped=False, version=5):
        correct = self._correct[number % POOL_CASES] != flipped
        return _OUTCOME % (self.case_id(number), b"true" if correct else b"false", version)


class PoolOfPayments(Pool):
    """Each case has an amount and comes from one of two models, whose scores differ in scale."""

    bad_evidence = (
        *(each and each.replace(b'{"', b'{"model":"v1","amount":5,"', 1) for each in _BAD_EVIDENCE),
        *(
            b'{"case_id":"%%b","model":"v2","amount":%b,"proposed_action":"allow",'
            b'"evidence":{"label_score":0.01}}' % amount
            for amount in (b"null", b"-5", b'"much"')
        ),
    )

    def __init__(self):
        learning = 4 * LEARNING_CASES
        history, rng = simulate(learning + POOL_CASES), np.random.default_rng(0)
        numbers = {"amount": rng.lognormal(3.5, 0.8, len(history)).round(2)}
        self._correct = history.action_was_correct[learning:].astype(bool).tolist()
        self.policies, by_model = [], []
        for model, power in (("v1", 1), ("v2", 0.5)):
            evidence = history.cases.evidence.copy()
            evidence[0] **= power
            cases = replace(history.cases, evidence=evidence, numbers=numbers)
            past = replace(history, cases=cases).take(slice(learning))
            self.policies.append(
                learn_policy(past, RiskTarget(0.05), weight_by="amount", model=model)
            )
            rest = cases.take(slice(learning, None))
            by_model.append(
                _templates(rest, model=repeat(model), amount=rest.numbers["amount"].tolist())
            )
        self._templates = [pair[n % 2] for n, pair in enumerate(zip(*by_model, strict=True))]


def _templates(cases, **more):
    columns = {"proposed_action": cases.actions.tolist(), "evidence": evidence_of(cases), **more}
    return [
        msgspec.json.encode({"case_id": "%b", **dict(zip(columns, row, strict=True))})
        for row in zip(*columns.values(), strict=False)
    ]


class Feed(threading.Thread):
    """Evidence is keyed by account and outcomes have no key, so neither is partitioned by case."""

    def __init__(self, deployment, pool, rate, seed, bad_share=BAD):
        super().__init__(daemon=True)
        self._bad_share = bad_share
        self._names, self._pool, self._rate = deployment.names, pool, rate
        self._random = random.Random(seed)
        self._failures = []
        self._new_producer = functools.partial(
            deployment.producer,
            message_timeout_ms=0,
            reconnect_backoff_max_ms=500,
            delivery_report_only_error=True,
        )
        self._producer, self._unconfirmed = self._new_producer(), []
        self._due = defaultdict(list)
        self._least_cases = None
        self._abandoned = self._completed = False
        self.cases = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._abandoned = True
        self.join()

    def finish(self, least_cases=0):
        """Returns once that many cases and all their outcomes are on the topics."""
        self._least_cases = least_cases
        self.join()
        if self._failures or not self._completed:
            raise RuntimeError(f"The feed failed: {self._failures[:1]}")

    def run(self):
        began, tick = time.monotonic(), 0
        tick_times = deque(maxlen=SPREAD_TICKS + 1)
        while not self._abandoned:
            tick_times.append(datetime.now(UTC))
            if self._least_cases is None or self.cases < self._least_cases:
                for _ in range(round(self._rate * TICK_S)):
                    self._plan_case(tick)
            elif not self._due:
                self._completed = True
                return
            self._send(self._due.pop(tick, ()))
            if tick % HEARTBEAT_TICKS == 0 or not self._due:
                self._flush()
                # It vouches only for cases whose every record has been delivered, so that an
                # outage of the broker makes no outcome late.
                heartbeat = {"heartbeat": True, "complete_through": tick_times[0].isoformat()}
                if tick > SPREAD_TICKS and self._due:
                    self._producer.produce(self._names.outcomes, msgspec.json.encode(heartbeat))
            tick += 1
            time.sleep(max(began + tick * TICK_S - time.monotonic(), 0))

    def _send(self, records):
        self._unconfirmed += records
        for topic, value, key in records:
            self._producer.produce(topic, value, key, on_delivery=self._note_failure)

    def _flush(self):
        """librdkafka now and then never resumes after a broker's restart, so it is replaced.

        Records may then be sent twice. The audit goes by what the topics hold.
        """
        since = time.monotonic()
        while self._producer.flush(1) and not self._abandoned:
            if time.monotonic() - since > STUCK_AFTER_S:
                self._producer.purge()
                records, self._unconfirmed = self._unconfirmed, []
                self._producer, since = self._new_producer(), time.monotonic()
                self._send(records)
        self._unconfirmed = []

    def _note_failure(self, error, _):
        if error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self._failures.append(error)

    def _plan_case(self, tick):
        pool, names, number = self._pool, self._names, self.cases
        chance, choose = self._random.random, self._random.choice
        self.cases += 1

        def send(topic, value, first=EVIDENCE_TICK, last=SPREAD_TICKS, key=None):
            self._due[tick + first + int(chance() * (last - first))].append((topic, value, key))

        def spoiled(kinds, case_id):
            template = choose(kinds)
            return template and template % case_id

        evidence, account = pool.evidence(number), b"account-%d" % (number % 9973)
        send(names.evidence, evidence, last=EVIDENCE_TICK, key=account)
        if chance() < SENT_TWICE:
            send(names.evidence, evidence)
        if chance() < self._bad_share:
            send(names.evidence, spoiled(pool.bad_evidence, b"bad-%d" % number))
        if chance() < self._bad_share:
            send(names.outcomes, spoiled(_BAD_OUTCOMES, pool.case_id(number)))
        if chance() < UNREPORTED:
            return
        outcome = pool.outcome(number)
        send(names.outcomes, outcome, *((0, EVIDENCE_TICK) if chance() < EARLY else ()))
        if chance() < DUPLICATED:
            send(names.outcomes, outcome, first=0)
        if chance() < REVISED:
            # Mostly an older report that says the opposite; now and then a tie or a newer one.
            version = choose((1, 1, 1, 1, 1, 1, 1, 1, 5, 9))
            send(names.outcomes, pool.outcome(number, flipped=True, version=version), first=0)
