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
from benchmarks.faults.fleet import FREEZE_S, PARTITIONS, Fleet
from benchmarks.faults.harness import (
    CheckFailed,
    own_broker,
    print_conditions,
    print_table,
    progress,
)
from benchmarks.faults.traffic import BAD, Feed, Pool
from benchmarks.faults.watcher import Watcher
from tests.support.deployment import Deployment

RESUME_TARGET_S = 15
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
}
_ON_A_WORKER = ("kill_and_restart", "kill_a_role", "freeze", "wipe", "leave_and_return")
_BESIDE = ("join_and_leave", "restart_broker", "join_and_leave", "kill_broker", "join_and_leave")
_TIMED = ("kill_and_restart", "kill_and_wait", "kill_the_roles")


@dataclass(frozen=True)
class Step:
    """Faults that overlap: one for each of the first workers, and a fourth beside them.

    A step of one fault is timed.
    """

    faults: tuple[str, ...]
    # Otherwise it strikes while the fleet is still recovering from the step before.
    from_calm: bool = True


@dataclass
class Result:
    audit: Audit
    status: dict
    fleet: Fleet
    resumed_s: dict[str, list[float]]

    @property
    def faults(self):
        crashes = [f"{self.fleet.crashes} roles crashed"] * bool(self.fleet.crashes)
        return self.audit.faults + self.fleet.misbehaviour + crashes


def plan(faults, seed):
    chance, steps, waves = random.Random(seed), [], 0
    while sum(len(step.faults) for step in steps) < faults:
        if len(steps) % 3 == 0:
            steps.append(Step((_TIMED[len(steps) // 3 % len(_TIMED)],)))
        else:
            wave = (*chance.sample(_ON_A_WORKER, 3), _BESIDE[waves % len(_BESIDE)])
            steps.append(Step(wave, from_calm=waves % 4 != 1))
            waves += 1
    return [*steps, Step(("kill_all_mid_commit",))]


def run(broker, deployment, steps, *, cases, rate, window, seed, guarantee="exactly-once"):
    pool, chance, resumed_s = Pool(), random.Random(seed), defaultdict(list)
    params = deployment.directory / "params.json"
    pool.policy.save(params)
    # Outcomes are revised here, so an error counts only once it has settled.
    options = ["--params", params, "--guarantee", guarantee, "--errors-may-reverse"]
    fleet = Fleet(broker, deployment, options, window)
    _wait(fleet, fleet.is_ready, "get ready")

    with (
        Feed(deployment, pool, rate, seed, BAD if guarantee == "exactly-once" else 0) as feed,
        Watcher(deployment, PARTITIONS) as watcher,
        ThreadPoolExecutor(4) as threads,
    ):

        def calm_down():
            _wait(fleet, fleet.is_ready, "get ready again")
            # Cases are made a second before they are sent.
            ready_at, sent = time.time(), feed.cases - 2 * rate
            _wait(
                fleet, lambda: fleet.is_ready() and watcher.sees_decisions_since(ready_at), "decide"
            )
            _wait(fleet, lambda: fleet.is_ready() and fleet.counted_cases() >= sent, "count")
            fleet.note_trimming()

        def strike(name, worker, own_seed):
            own = random.Random(own_seed)
            time.sleep(own.uniform(0, 1) ** 3 * 4)
            getattr(fleet, name)(worker, own)

        for step in steps:
            if step.from_calm:
                calm_down()
            else:
                time.sleep(chance.uniform(3, 7))
                fleet.restart_the_dead()
            workers = chance.sample(fleet.workers, 3)
            named = (f"{f} {w.directory.name}" for f, w in zip(step.faults, workers, strict=False))
            progress(f"{feed.cases:,} cases; {', '.join([*named, *step.faults[3:]])}")
            if len(step.faults) == 1:
                (name,) = step.faults
                resumed_s[name].append(_timed_kill(fleet, watcher, name, workers[0], chance))
                progress(f"Decisions were visible again after {resumed_s[name][-1]:.1f} s")
                # So that some copies of a case are held and others acted on.
                for command in ("hold", "resume"):
                    deployment.command(command)
            else:
                seeds = [chance.random() for _ in step.faults]
                list(threads.map(strike, step.faults, [*workers, None], seeds))
            fleet.faults.update(step.faults)
        calm_down()
        feed.finish(cases)

    progress(f"{feed.cases:,} cases; auditing")
    status = wait_until_drained(deployment)
    result = Result(audit(deployment, status), status, fleet, resumed_s)
    if result.audit.totals["cases"][0] < feed.cases:
        fleet.misbehaviour.append(f"Fewer cases were decided than the {feed.cases:,} sent.")
    return result


def _timed_kill(fleet, watcher, name, worker, chance):
    dead = []
    if name == "kill_the_roles":
        fleet.kill_the_roles(worker)
    elif name == "kill_all_mid_commit":
        fleet.kill_between_send_and_commit(chance)
        dead = fleet.workers
    else:
        worker.kill()
        dead = [worker] * (name == "kill_and_restart")
    killed_at = time.time()
    for each in dead:
        each.start()
    _wait(fleet, lambda: watcher.sees_decisions_since(killed_at), "resume", every_s=0.05)
    took_s = time.time() - killed_at
    if name == "kill_and_wait":
        worker.start()
    return took_s


def _wait(fleet, check, what, every_s=0.3):
    deadline = time.monotonic() + RECOVERY_LIMIT_S
    while not check():
        if time.monotonic() > deadline:
            progress(fleet.describe())
            raise CheckFailed(f"The workers did not {what} within {RECOVERY_LIMIT_S} s.")
        time.sleep(every_s)


def _print_audit(found):
    rows = [(name, *counts) for name, counts in found.records.items()]
    print_table(("Records", "Due", "Lost", "Duplicated"), rows)
    rows = [(f"`{name}`", *counts) for name, counts in found.totals.items()]
    print_table(("Total", "From the topics", "From the monitor"), rows)


def _print_result(result):
    fleet = result.fleet
    rows = [(text, fleet.faults[name]) for name, text in FAULTS.items() if fleet.faults[name]]
    print_table(("Fault", "Times"), [*rows, ("All", fleet.faults.total())])
    print(f"\n{fleet.wipes_after_trimming} of the wipes were rebuilt from a trimmed ledger.")
    _print_audit(result.audit)
    rows = [
        (FAULTS[name], len(times), f"{statistics.median(times):.1f} s", f"{max(times):.1f} s")
        for name, times in result.resumed_s.items()
    ]
    print_table(("Decisions visible again on every partition", "Kills", "Median", "Longest"), rows)
    longest = max(map(max, result.resumed_s.values()))
    verdict = "met" if longest <= RESUME_TARGET_S else "MISSED"
    print(f"\nThe target of {RESUME_TARGET_S} s is {verdict}.")


def _without_transactions(broker, folder, options):
    """The same audit must find duplicates where nothing prevents them."""
    steps = [Step(("kill_all_mid_commit",))]
    with Deployment(broker.address, folder) as deployment:
        folder.mkdir()
        shared = {"rate": options.rate, "window": options.window, "seed": options.seed}
        result = run(broker, deployment, steps, cases=0, guarantee="at-least-once", **shared)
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
    parser.add_argument("--faults", type=int, default=50, help="at least this many")
    parser.add_argument("--rate", type=int, default=3500, help="cases a second")
    parser.add_argument("--window", default="60s", help="the outcome window")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with own_broker() as (broker, folder):
        with Deployment(broker.address, folder) as deployment:
            result = run(
                broker,
                deployment,
                plan(options.faults, options.seed),
                cases=options.cases,
                rate=options.rate,
                window=options.window,
                seed=options.seed,
            )
        print(f"Three workers, seed {options.seed}, an outcome window of {options.window}.")
        _print_result(result)
        faults = result.faults + _without_transactions(broker, folder / "control", options)
        print_conditions()
        if faults:
            raise CheckFailed("; ".join(faults))


if __name__ == "__main__":
    main()
