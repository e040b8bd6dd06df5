"""Time the commands on files and the library's calls, in each format and with each feature.

python -m benchmarks.interfaces [--cases 1000000]

Unless its table says otherwise, a figure is the CPU time of one run on one thread. A command's
includes its start-up.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.commands import measure
from benchmarks.feature_files import FEATURES, FORMATS, OWN_NAMES, PLAIN, SEGMENTED, TOGETHER
from benchmarks.monitor.table import header, row

SMALL = 1000
ALL_FEATURES = (*FEATURES, TOGETHER)
REPLAY_TIMING = "--outcome-window 1d --outcome-delay 1h"
SINGLE_DECISIONS = 5000
ROOT = Path(__file__).parent.parent


def params_files(feature):
    return {model: f"{ALL_FEATURES.index(feature)}{model}.json" for model in feature.models or [""]}


def learn(feature, model="", file=None):
    options = f"--max-risk {feature.max_risk} {feature.learning} {feature.reading}"
    options += f" --model {model}" * bool(model)
    return f"learn {file or feature.file} {options} -o {params_files(feature)[model]}"


def under_params(command, feature, folder=Path(), file=None):
    params = " ".join(f"--params {folder / name}" for name in params_files(feature).values())
    return f"{command} {file or feature.file} {params} {feature.reading}"


def formats_table(folders):
    header("Commands", "Command", *(f"{size:,} cases" for size in folders), "Peak memory")
    commands = {}
    for ending in FORMATS:
        file = f"history.{ending}"
        commands[f"`simulate`, {ending}"] = f"simulate --cases {{}} -o simulated.{ending}"
        commands[f"`learn`, {ending}"] = learn(PLAIN, file=file)
        commands[f"`decide`, {ending}"] = under_params("decide", PLAIN, file=file)
    commands = dict(sorted(commands.items(), key=lambda item: item[0].split()[0], reverse=True))
    commands["`learn --report`, parquet"] = f"{learn(PLAIN)} --report page.html"
    commands[f"The same with {SEGMENTED.title}"] = f"{learn(SEGMENTED)} --report page.html"
    commands["`explain`"] = f"explain {params_files(PLAIN)['']}"
    for title, command in commands.items():
        costs = [measure(command.format(size), folder) for size, folder in folders.items()]
        row(title, *(f"{c.cpu_seconds:.2f} s" for c in costs), f"{costs[-1].megabytes:,.0f} MB")


def cores_table(cases, folder):
    header(f"`learn` on {cases:,} cases, by the wall clock", "Format", "One core", "All cores")
    for ending in FORMATS:
        command = learn(PLAIN, file=f"history.{ending}")
        one = measure(command, folder, repeats=3)
        with patch.dict(os.environ):
            del os.environ["POLARS_MAX_THREADS"]
            every = measure(command, folder, repeats=3)
        row(ending, f"{one.seconds:.1f} s", f"{every.seconds:.1f} s")


def against_plain(title, columns, costs_of):
    """The first row has CPU times, and the others their ratios to it."""
    header(title, "Feature", *columns)
    plain = costs_of(PLAIN)
    row(PLAIN.title, *map(str.format, columns.values(), plain))
    for feature in ALL_FEATURES[1:]:
        ratios = (own / usual for own, usual in zip(costs_of(feature), plain, strict=True))
        row(feature.title, *(f"{ratio:.1f}x" for ratio in ratios))


def features_table(cases, folder):
    def costs_of(feature):
        learning = [measure(learn(feature, model), folder) for model in params_files(feature)]
        deciding = measure(under_params("decide", feature), folder)
        return learning[0].cpu_seconds, deciding.cpu_seconds

    columns = dict.fromkeys(("`learn`", "`decide`"), "{:.2f} s")
    against_plain(f"Features, on {cases:,} cases in Parquet", columns, costs_of)


def export_table(sizes, folder):
    header("`export`, from settled batches", "Format", *(f"{size:,} cases" for size in sizes))
    for ending in FORMATS:
        arguments = (f"{size} {folder / f'export.{ending}'}" for size in sizes)
        costs = [measure(each, ROOT, module="benchmarks.export") for each in arguments]
        row(ending, *(f"{c.cpu_seconds:.1f} s, {c.megabytes:,.0f} MB" for c in costs))


def replay_tables(folders, middle, params_folder):
    def cost(feature, size, more=""):
        command = under_params("replay", feature, params_folder)
        return measure(f"{command} {REPLAY_TIMING} {more}", folders[size])

    header("`replay --report`", "Cases", "CPU time", "Over `decide`", "Peak memory")
    for size in (min(folders), max(folders)):
        own = cost(PLAIN, size, "--report page.html")
        deciding = measure(under_params("decide", PLAIN, params_folder), folders[size])
        ratio = own.cpu_seconds / deciding.cpu_seconds
        row(f"{size:,}", f"{own.cpu_seconds:.1f} s", f"{ratio:.1f}x", f"{own.megabytes:,.0f} MB")
    against_plain(
        f"Features in a replay of {middle:,} cases",
        {"`replay`": "{:.1f} s"},
        lambda feature: [cost(feature, middle).cpu_seconds],
    )


def library_table(cases, folder):
    import polars as pl

    from grounded_decision import EvidenceSnapshot
    from grounded_decision.gate import Gate
    from grounded_decision.learn import history_from_columns
    from worker.cli.params_files import load_models

    def costs_of(feature):
        models = load_models([folder / name for name in params_files(feature).values()])
        frame, gate, policy = pl.read_parquet(folder / feature.file), Gate(models), models.newest
        began = time.process_time()
        history = history_from_columns(
            frame,
            columns=OWN_NAMES if "case_id" not in frame else {},
            fields=[name for name in models.field_names if name != "proposed_action"],
            actions=models.classifier_actions,
            weight_by=models.weight_by,
        )
        read = time.process_time()
        gate.reasons(history.cases)
        gated = time.process_time()
        case, evidence = frame.row(0, named=True), EvidenceSnapshot(label_score=0.01)
        segment = case.get(policy.segment_by) if policy.segment_by != "proposed_action" else None
        for _ in range(SINGLE_DECISIONS):
            policy.decide(evidence, "allow", segment=segment, weight=40, model=policy.model)
        return read - began, gated - read, (time.process_time() - gated) / SINGLE_DECISIONS * 1e6

    columns = {
        "`history_from_columns`": "{:.2f} s",
        "`Gate.reasons`": "{:.2f} s",
        "`Policy.decide`, one case": "{:.0f} µs",
    }
    costs_of(PLAIN)  # The first calls import what they need.
    against_plain(f"The library, on a polars frame of {cases:,} cases", columns, costs_of)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=10**6)
    large = parser.parse_args().cases
    if large <= 10 * SMALL:
        parser.error(f"--cases must be over {10 * SMALL:,}")
    middle = large // 10
    # Threads that wait for work would count as CPU time.
    os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    with tempfile.TemporaryDirectory() as temporary:
        folders = {size: Path(temporary, str(size)) for size in (SMALL, middle, large)}
        for size, folder in folders.items():
            folder.mkdir()
            measure(f"{size} {folder}", ROOT, module="benchmarks.feature_files")
        formats_table({size: folders[size] for size in (SMALL, large)})
        cores_table(large, folders[large])
        features_table(large, folders[large])
        export_table((middle, 2 * large), folders[large])
        replay_tables(folders, middle, folders[large])
        # Last, since it makes this process large.
        library_table(large, folders[large])
    print(f"\nThe run took {sum(os.times()[:4]):.0f} CPU-seconds.")


if __name__ == "__main__":
    main()
