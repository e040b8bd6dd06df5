"""Time what operators call on a live worker, on little and on a hundred times as much.

python -m benchmarks.live_commands
"""

import json
import random
import subprocess
import time
import timeit

from benchmarks.faults.harness import own_broker, print_conditions, print_table
from grounded_decision.learn import RiskMonitor, RiskTarget
from tests.support.deployment import COMMAND, Deployment, eventually
from tests.support.events import evidence

SIZES = (10**4, 10**6)
HOLDS = 5


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def on_files(*arguments):
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)


def live_times(broker, folder, cases):
    history, params = folder / f"{cases}.parquet", folder / "params.json"
    on_files("simulate", "--cases", cases, "-o", history)
    on_files("learn", history, "--max-risk", "0.1", "-o", params)
    with Deployment(broker, folder / str(cases)) as deployment:
        options = "--params", params, "--errors-may-reverse"
        starting = seconds(lambda: deployment.worker(*options, window="5s").wait_until_ready())
        worker, run = deployment.workers[0], deployment.command
        times = {"`run`, until ready": starting, "`feed`": seconds(lambda: run("feed", history))}
        with deployment.heartbeats():
            deployment.wait_for_status(300, cases=cases, pending_cases=0)
        times["`export`, Parquet"] = seconds(lambda: run("export", "-o", folder / "out.parquet"))
        for command in (["status"], ["doctor"], ["params", "list"]):
            times[f"`{' '.join(command)}`"] = seconds(lambda words=command: run(*words))
        times["A scrape"] = min(seconds(lambda: worker.get("/metrics")) for _ in range(20))
        return times


def slowest_hold(broker, folder):
    """From a hold's record to the last act that any of three busy deciders makes after it."""
    with Deployment(broker, folder / "holds") as deployment:
        options = "--params", folder / "params.json", "--role", "decide"
        for worker in [deployment.worker(*options) for _ in range(3)]:
            worker.wait_until_ready()
        eventually(lambda: [w["ready"] for w in deployment.status()["workers"]] == [True] * 3)
        producer, names = deployment.producer(linger_ms=0), deployment.names
        options = ["--broker", broker, "--app", names.app]
        for command in ("hold", "resume") * HOLDS:
            running = subprocess.Popen([*COMMAND, command, *options], stdout=subprocess.DEVNULL)
            while running.poll() is None:
                for partition in range(6):
                    producer.produce(names.evidence, json.dumps(evidence("a")), None, partition)
                producer.flush()
                time.sleep(0.005)
        decisions, records = deployment.decisions(), deployment.control_records()
    holds, resumes = ([r["at_ms"] for r in records if r["type"] == t] for t in ("hold", "resume"))
    held = [d["decided_at_ms"] for d in decisions if d["reasons"] == ["operator_hold"]]
    free = [d["decided_at_ms"] for d in decisions if d["reasons"] != ["operator_hold"]]
    delays = []
    for hold, resume in zip(holds, resumes, strict=True):
        first_held = min(at for at in held if at >= hold)
        delays.append(max([first_held, *(at for at in free if hold <= at < resume)]) - hold)
    return max(delays)


def risk_monitor_microseconds(window):
    monitor, draw = RiskMonitor(RiskTarget(0.05), window), random.Random(0).random

    def step():
        monitor.record(acted=True, action_was_correct=draw() > 0.04)
        monitor.status()

    for _ in range(window):
        monitor.record(acted=True, action_was_correct=draw() > 0.04)
    return timeit.timeit(step, number=20_000) / 20_000 * 1e6


def main():
    with own_broker() as (broker, folder):
        small, large = (live_times(broker.address, folder, cases) for cases in SIZES)
        rows = [
            (
                name,
                f"{small[name]:.3f} s",
                f"{large[name]:.3f} s",
                f"{large[name] / small[name]:.1f}",
            )
            for name in small
        ]
        print_table(("", *(f"{cases:,} cases" for cases in SIZES), "Ratio"), rows)
        print(f"\nThe slowest of {HOLDS} holds took {slowest_hold(broker.address, folder)} ms.")
    for window in (500, 50_000):
        took = risk_monitor_microseconds(window)
        print(f"RiskMonitor.record with status, window {window:,}: {took:.1f} µs.")
    print_conditions()


if __name__ == "__main__":
    main()
