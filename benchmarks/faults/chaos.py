"""Three workers under seeded faults, then an audit of the topics.

python -m benchmarks.faults.chaos
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.faults.audit import Audit, audit, wait_until_drained
from benchmarks.faults.harness import (
    CheckFailed,
    own_broker,
    print_conditions,
    print_table,
    progress,
)
from benchmarks.faults.traffic import BAD, Feed, PoolOfPayments
from benchmarks.faults.watcher import Watcher
from benchmarks.faults.workers import FREEZE_S, PARTITIONS, SLOW_S, Workers
from tests.support.deployment import Deployment
from tests.support.link import Link
from tests.support.raw_log import emptied_markers

RESUME_TARGET_S = 30
RECOVERY_LIMIT_S = 120

FAULTS = {
    "kill_and_restart": "kill -9 of a worker, restarted at once",
    "kill_and_wait": "kill -9 of a worker, restarted after the others took over",
    "kill_the_roles": "kill -9 of a worker's three roles",
    "kill_all_mid_commit": "kill -9 of all three workers, between a send and its commit",
    "kill_a_role": "kill -9 of one role",
    "freeze": f"A worker frozen for {FREEZE_S:.0f} s or more",
    "wipe": "kill -9 of a worker, restarted with its data wiped",
    "leave_and_return": "A worker leaves on SIGTERM and returns",
    "join_and_leave": "A fourth worker joins and leaves",
    "restart_broker": "The broker restarts",
    "kill_broker": "kill -9 of the broker",
    "silence": "Every open connection goes silent",
    "slow_link": f"The link carries 256 KiB/s for {SLOW_S} s",
    "quota": f"A produce quota of 256 KiB/s for {SLOW_S} s",
    "refused_start": "A start with harmful options is refused",
}
_ON_A_WORKER = ("kill_and_restart", "kill_a_role", "freeze", "wipe", "leave_and_return")
_BESIDE = (
    ("join_and_leave", "refused_start"),
    ("restart_broker",),
    ("quota", "refused_start"),
    ("silence", "join_and_leave"),
    ("kill_broker",),
    ("slow_link", "refused_start"),
)
_ALONE = ("silence", "kill_and_restart", "slow_link", "kill_and_wait", "quota", "kill_the_roles")
# Kafka's own topics are compacted within the run, too.
BROKER_PROPERTIES = dict.fromkeys(
    ("offsets.topic.segment.bytes", "transaction.state.log.segment.bytes"), 2**20
)


@dataclass(frozen=True)
class Step:
    """Faults that overlap: one for each of the three workers, and any more beside them."""

    faults: tuple[str, ...]
    # Otherwise it strikes while the workers are still recovering from the step before.
    from_calm: bool = True


@dataclass
class Result:
    audit: Audit
    status: dict
    workers: Workers
    # By fault, from its end until every partition has a new decision.
    resumed_s: dict[str, list[float]]
    most_emptied_markers: int

    @property
    def faults(self):
        crashes = [f"{self.workers.crashes} roles crashed"] * bool(self.workers.crashes)
        return self.audit.faults + self.workers.misbehaviour + crashes


def plan(faults, seed):
    chance, steps, waves = random.Random(seed), [], 0
    while sum(len(step.faults) for step in steps) < faults:
        if len(steps) % 3 == 0:
            steps.append(Step((_ALONE[len(steps) // 3 % len(_ALONE)],)))
        else:
            wave = (*chance.sample(_ON_A_WORKER, 3), *_BESIDE[waves % len(_BESIDE)])
            steps.append(Step(wave, from_calm=waves % 4 != 1))
            waves += 1
    return [*steps, Step(("kill_all_mid_commit",))]


def run(broker, link, deployment, steps, *, cases, rate, window, seed, guarantee="exactly-once"):
    pool, chance, resumed_s = PoolOfPayments(), random.Random(seed), defaultdict(list)
    # Outcomes are revised here, so an error counts only once it has settled.
    options = ["--guarantee", guarantee, "--errors-may-reverse"]
    for policy in pool.policies:
        policy.save(params := deployment.directory / f"{policy.model}.json")
        options += ["--params", params]
    workers = Workers(broker, link, deployment, options, window)
    _wait(workers, workers.is_ready, "get ready")
    workers.clean_up_eagerly()
    emptied = [0]

    with (
        Feed(deployment, pool, rate, seed, BAD if guarantee == "exactly-once" else 0) as feed,
        Watcher(deployment, PARTITIONS) as watcher,
        ThreadPoolExecutor(5) as threads,
    ):

        def calm_down():
            _wait(workers, workers.is_ready, "get ready again")
            # Cases are made a second before they are sent.
            ready_at, sent = time.time(), feed.cases - 2 * rate
            _wait(
                workers,
                lambda: workers.is_ready() and watcher.sees_decisions_since(ready_at),
                "decide",
            )
            _wait(workers, lambda: workers.is_ready() and workers.counted_cases() >= sent, "count")
            workers.note_trimming()
            emptied.append(emptied_markers(broker.address, deployment.names.counts))

        def strike(name, worker, own_seed):
            own = random.Random(own_seed)
            time.sleep(own.uniform(0, 1) ** 3 * 4)
            getattr(workers, name)(worker, own)

        for step in steps:
            if step.from_calm:
                calm_down()
            struck = chance.sample(workers.running, 3)
            progress(f"{feed.cases:,} cases; {', '.join(step.faults)}")
            if step.faults == ("kill_and_wait",):
                struck[0].kill()
            elif len(step.faults) == 1:
                getattr(workers, step.faults[0])(struck[0], chance)
            else:
                seeds = [chance.random() for _ in step.faults]
                list(threads.map(strike, step.faults, [*struck, None, None], seeds))
            away = struck[0] if step.faults == ("kill_and_wait",) else None
            took_s = _until_decisions_resume(workers, watcher, away)
            progress(f"Decisions were visible again after {took_s:.1f} s")
            for name in step.faults:
                resumed_s[name].append(took_s)
            workers.faults.update(step.faults)
            if len(step.faults) == 1:
                # So that some copies of a case are held and others acted on.
                for command in ("hold", "resume"):
                    deployment.command(command)
        calm_down()
        feed.finish(cases)

    progress(f"{feed.cases:,} cases; auditing")
    status = wait_until_drained(deployment)
    result = Result(audit(deployment, status), status, workers, resumed_s, max(emptied))
    logged = [record["settings"] for record in deployment.control_records() if "settings" in record]
    if any(settings != logged[0] for settings in logged):
        workers.misbehaviour.append("A refused start changed the options.")
    if len(result.audit.models_acted_for) != len(pool.policies):
        workers.misbehaviour.append("Not every model's cases were acted on.")
    if result.audit.totals["cases"][0] < feed.cases:
        workers.misbehaviour.append(f"Fewer cases were decided than the {feed.cases:,} sent.")
    return result


def _until_decisions_resume(workers, watcher, away):
    """`away` is a worker that is started again only afterwards."""
    ended_at = time.time()

    def have_resumed():
        if away is None:
            workers.restart_the_dead()
        return watcher.sees_decisions_since(ended_at)

    _wait(workers, have_resumed, "resume", every_s=0.05)
    took_s = time.time() - ended_at
    if away is not None:
        away.start()
    return took_s


def _wait(workers, check, what, every_s=0.3):
    deadline = time.monotonic() + RECOVERY_LIMIT_S
    while not check():
        if time.monotonic() > deadline:
            progress(workers.describe())
            raise CheckFailed(f"The workers did not {what} within {RECOVERY_LIMIT_S} s.")
        time.sleep(every_s)


def _print_audit(found):
    rows = [(name, *counts) for name, counts in found.records.items()]
    print_table(("Records", "Due", "Lost", "Duplicated"), rows)
    rows = [(f"`{name}`", *counts) for name, counts in found.totals.items()]
    print_table(("Total", "From the topics", "From the monitor"), rows)


def _print_result(result):
    workers, times = result.workers, result.resumed_s
    times = {text: times[name] for name, text in FAULTS.items() if times[name]}
    times["All"] = [each for of_fault in times.values() for each in of_fault]
    rows = [
        (text, len(each), f"{statistics.median(each):.1f} s", f"{max(each):.1f} s")
        for text, each in times.items()
    ]
    print_table(("Fault", "Times", "Decisions back, median", "Longest"), rows)
    print(f"\n{workers.wipes_after_trimming} of the wipes were rebuilt from a trimmed ledger.")
    print(f"Compaction left up to {result.most_emptied_markers} markers empty on the counts topic.")
    _print_audit(result.audit)


def _misses(result):
    longest = max(max(each, default=0) for each in result.resumed_s.values())
    checks = {
        f"decisions took {longest:.1f} s to come back": longest <= RESUME_TARGET_S,
        "compaction emptied no marker": result.most_emptied_markers,
    }
    return [miss for miss, holds in checks.items() if not holds]


def _without_transactions(broker, link, folder, options):
    """The same audit must find duplicates where nothing prevents them."""
    steps = [Step(("kill_all_mid_commit",))]
    with Deployment(broker.address, folder) as deployment:
        folder.mkdir()
        shared = {"rate": options.rate, "window": options.window, "seed": options.seed}
        result = run(broker, link, deployment, steps, cases=0, guarantee="at-least-once", **shared)
    due, lost, duplicated = result.audit.records["Decisions"]
    print(
        "\nUnder `--guarantee at-least-once`, after one kill between a send and its commit, the "
        f"same audit finds {duplicated:,} duplicated and {lost:,} lost among {due:,} decisions."
    )
    if lost or not duplicated:
        return ["at-least-once should give duplicates and lose nothing"]
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=10**6, help="at least this many")
    parser.add_argument("--faults", type=int, default=100, help="at least this many")
    parser.add_argument("--rate", type=int, default=2000, help="cases a second")
    parser.add_argument("--window", default="60s", help="the outcome window")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with Link() as link, own_broker(link.listener | BROKER_PROPERTIES) as (broker, folder):
        with Deployment(broker.address, folder) as deployment:
            result = run(
                broker,
                link,
                deployment,
                plan(options.faults, options.seed),
                cases=options.cases,
                rate=options.rate,
                window=options.window,
                seed=options.seed,
            )
        print(f"Three workers, seed {options.seed}, an outcome window of {options.window}.")
        _print_result(result)
        faults = result.faults + _misses(result)
        faults += _without_transactions(broker, link, folder / "control", options)
        print_conditions()
        if faults:
            raise CheckFailed("; ".join(faults))


if __name__ == "__main__":
    main()
