"""One worker under steady traffic with a short window: do memory and disk level off?

python -m benchmarks.faults.soak
"""

import argparse
import time
from statistics import fmean

from benchmarks.faults.audit import wait_until_drained
from benchmarks.faults.harness import (
    CheckFailed,
    bytes_under,
    own_broker,
    print_conditions,
    print_table,
    progress,
    topic_bytes,
)
from benchmarks.faults.traffic import Feed, Pool
from benchmarks.faults.workers import role_processes
from tests.support.deployment import Deployment

SAMPLE_EVERY_S = 2
# How far the last quarter's mean may lie above the higher of the two before it. Steady growth
# from nothing gives 40%. Disk gets more room, since compaction and deletion come in bursts.
MEMORY_SLACK, DISK_SLACK = 0.03, 0.15


def sample(broker, deployment, worker):
    if worker.process.poll() is not None or worker.metric("role_restarts_total"):
        raise CheckFailed("The worker or one of its roles ended by itself.")
    processes = role_processes(worker).items()
    return {
        **{f"Memory, {role}": process.memory_info().rss for role, process in processes},
        "The join's disk": bytes_under(worker.data_dir),
        "The ledger on the broker": topic_bytes(broker, deployment.names.ledger),
    }


def judge(name, values):
    """A row of the table, and whether the series levels off."""
    size = len(values)
    means = [fmean(values[size * n // 4 : size * (n + 1) // 4]) for n in range(4)]
    growth = means[3] / max(means[1:3]) - 1
    level = growth <= (MEMORY_SLACK if name.startswith("Memory") else DISK_SLACK)
    cells = [f"{value / 1e6:.1f} MB" for value in (*means, max(values))]
    return (name, *cells, f"{growth:+.1%}", "yes" if level else "NO"), level


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    # The join's block cache takes some 2 million cases to fill, and its memory grows until then.
    parser.add_argument("--rate", type=int, default=4000, help="cases a second")
    parser.add_argument("--window", default="20s", help="the outcome window")
    options = parser.parse_args()
    with own_broker() as (broker, folder), Deployment(broker.address, folder) as deployment:
        pool, samples = Pool(), []
        pool.policy.save(params := folder / "params.json")
        worker = deployment.worker(
            "--params", params, "--errors-may-reverse", window=options.window
        ).wait_until_ready()
        with Feed(deployment, pool, options.rate, seed=0) as feed:
            end = time.monotonic() + 60 * options.minutes
            while time.monotonic() < end:
                time.sleep(SAMPLE_EVERY_S)
                samples.append(sample(broker, deployment, worker))
                if len(samples) % 30 == 0:
                    progress("; ".join(f"{k} {v / 1e6:.1f} MB" for k, v in samples[-1].items()))
            feed.finish()
        status = wait_until_drained(deployment)

        print(
            f"{options.minutes:g} minutes at {options.rate:,} cases a second, with an outcome "
            f"window of {options.window}. A series levels off if its last mean is within "
            f"{MEMORY_SLACK:.0%} (memory) or {DISK_SLACK:.0%} (disk) of the two before it."
        )
        judged = [judge(name, [taken[name] for taken in samples]) for name in samples[0]]
        columns = ("Mean in quarter", "1", "2", "3", "4", "Peak", "Growth", "Levels off")
        print_table(columns, [row for row, _ in judged])
        print(
            f"\nThe monitor counted {status['cases']:,} cases, bad records with an id included, of "
            f"which {status['pending_cases']:,} were pending at the end."
        )
        print_conditions()
        faults = [f"{row[0]} grows" for row, level in judged if not level]
        if status["cases"] < feed.cases:
            faults.append(f"{feed.cases:,} cases were sent")
        if faults:
            raise CheckFailed("; ".join(faults))


if __name__ == "__main__":
    main()
