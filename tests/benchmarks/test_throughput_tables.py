"""The tables' arithmetic, on waves whose figures are known."""

import math

from benchmarks.throughput import tables
from benchmarks.throughput.waves import Throughput, Wave


def cells(table):
    return [line[2:-2].split(" | ")[1:] for line in table.splitlines()[4:]]


def waves(*cpu_seconds, broker_seconds=0.5):
    found = [Wave(10**6, cpu, 2 * cpu, broker_seconds, 3 * 10**8) for cpu in cpu_seconds]
    return Throughput(found, 5 * 10**8, 2 * 10**8)


def test_a_wave_with_a_snapshot_counts_in_full():
    results = {"ours": waves(2, 2, 2), "peer": waves(2, 8, 2, broker_seconds=math.nan)}
    ours, peer = cells(tables.throughput("", results))
    assert ours[4:] == ["0.50", "300", "500 (200)"]
    assert peer[:5] == [
        "250,000 (125,000 to 500,000)",
        "2.00x (1.00 to 4.00)",
        "125,000 (62,500 to 250,000)",
        "2.00x (1.00 to 4.00)",
        "",
    ]


def test_a_ratio_of_many_rounds_has_two_standard_errors():
    results = {"off": waves(*[1] * 10), "on": waves(*[1.0, 1.3] * 5)}
    assert cells(tables.throughput("", results))[1][1] == "1.15x ± 0.10 (1.00 to 1.30)"
