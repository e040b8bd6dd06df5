from pathlib import Path

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from grounded_decision.loop.records.control import Hold
from grounded_decision.loop.records.counts import Kind
from grounded_decision.loop.steer.status import SteeringStatus
from grounded_decision.reasons import Reason
from tests.support.control_log import policy
from tests.support.streams import Watched
from worker.config import WorkerConfig
from worker.kafka.client.connection import Connection
from worker.metrics.catalogue import CATALOGUE, PREFIX
from worker.metrics.collector import WorkerCollector
from worker.supervisor.children import Child
from worker.topics.names import ROLES, Names
from worker.topics.status import UNSEEN_SEGMENT, RoleReport

CONFIG = WorkerConfig(
    connection=Connection("127.0.0.1:9", "pay"),
    names=Names("pay", "in", "labels", "out"),
    worker_name="w",
    data_dir=Path(),
)


def scrape(*reports):
    """The samples of a worker whose roles have reported this, by name."""
    children = [Child(report.role, CONFIG, lambda: None) for report in reports]
    for child, report in zip(children, reports, strict=True):
        child._hear(report)
    registry = CollectorRegistry()
    registry.register(WorkerCollector(children))
    samples = {}
    for family in text_string_to_metric_families(generate_latest(registry).decode()):
        for sample in family.samples:
            labels = dict(sample.labels)
            assert labels.pop("app") == "pay"
            key = tuple(value for _, value in sorted(labels.items()))
            values = samples.setdefault(sample.name.removeprefix(PREFIX), {})
            assert key not in values
            values[key] = sample.value
    return samples


def of_monitor(watched):
    return scrape(RoleReport("monitor", status=watched.status))


def busy_monitor(*segments):
    watched = Watched(policy(*segments))
    watched.sources = {"bank": 1}
    for segment in range(len(segments) or 1):
        watched.settle(3, right=490, wrong=10, segment=segment)
    for segment in range(len(segments) or 1):
        watched.report(watched.cohorts(1), right=99, wrong=1, segment=segment)
    return watched


def steered(status):
    steering = SteeringStatus(
        budget=-12.5,
        budget_limit=100,
        cutoff=0.4,
        share_held=0.2,
        share_held_in_all=0.3,
        probe_rate=0,
        forecast_error_rate=0.04,
        debt_unrepayable=False,
        over_capacity=True,
    )
    weighed = {"weight_by": "amount", "acts_weight": 900.25, "errors_weight": 1.5}
    segments = [replace(segment, steering=steering) for segment in status.segments]
    return replace(status, segments=segments, max_hold_rate=0.3, **weighed)


def test_a_worker_that_is_setting_up_exports_nothing():
    assert scrape() == {}


def test_counters_exist_at_zero_before_the_first_report():
    samples = scrape(*(RoleReport(role, not_ready="starting") for role in ROLES))
    assert samples["dead_letters_total"] == {("in",): 0, ("labels",): 0}
    assert samples["decisions_total"] == {("act",): 0, ("hold",): 0}
    assert samples["holds_total"] == {(reason,): 0 for reason in Reason}
    assert samples["outcomes_total"][("late",)] == samples["outcomes_total"][("unmatched",)] == 0
    assert samples["role_restarts_total"] == samples["role_ready"] == {(r,): 0 for r in ROLES}
    assert samples["decision_latency_seconds_count"] == {(): 0}


def test_a_busy_worker_exports_the_whole_catalogue():
    counters = [("segment_acts", "de", 5), ("segment_holds", UNSEEN_SEGMENT, 2)]
    counters += [("compared_held", "de", 1), ("compared_4", "de", 3)]
    counters += [("compared_expected", "de", 1), ("model_acts", "v1", 5)]
    samples = scrape(
        RoleReport("decide", control_offset=1, params="p", lag={"in": 3}, counters=counters),
        RoleReport("join", counters=[("dead_letters", "labels", 4)]),
        RoleReport("monitor", params="p", status=steered(busy_monitor("de").status)),
    )
    listed = {metric.full_name.removeprefix(PREFIX) for metric in CATALOGUE.values()}
    histogram = {f"decision_latency_seconds_{part}" for part in ("bucket", "count", "sum")}
    assert samples.keys() - histogram == listed - {"decision_latency_seconds"}
    assert samples["segment_decisions_total"] == {("de", "act"): 5, (UNSEEN_SEGMENT, "hold"): 2}
    assert samples["dead_letters_total"] == {("in",): 0, ("labels",): 4}
    assert (samples["checked_total"], samples["scores_total"]) == (
        {("held", "de"): 1},
        {("4", "de"): 3},
    )
    assert samples["consumer_lag"] == {("decide", "in"): 3}
    assert samples["params_info"] == {("p", ""): 1}
    assert samples["model_decisions_total"] == {("v1", "act"): 5}
    assert samples["counted_weight"] == {("amount", "acts"): 900.25, ("amount", "errors"): 1.5}
    assert samples["steering_cutoff"] == {("", "de"): 0.4}
    names = "error_budget", "steering_hold_ratio", "holds_over_capacity"
    assert [samples[name]["de",] for name in names] == [-12.5, 0.2, 1]
    assert samples["risk_observed"] == {("de",): 0.02}
    assert samples["risk_unsettled"] == {("de",): 0.01}


def test_a_standby_exports_none_of_the_monitors_metrics():
    exported = {PREFIX + name for name in scrape(RoleReport("monitor"))}
    assert exported
    assert not exported & {m.full_name for m in CATALOGUE.values() if m.source == "monitor"}


def test_latency_buckets_are_cumulative():
    counters = [("latency_bucket", "0", 2), ("latency_bucket", "3", 1), ("latency_ms", "", 48)]
    samples = scrape(RoleReport("decide", counters=counters))
    buckets = samples["decision_latency_seconds_bucket"]
    assert [buckets[(le,)] for le in ("0.005", "0.025", "0.05", "+Inf")] == [2, 2, 3, 3]
    assert samples["decision_latency_seconds_sum"] == {(): 0.048}


def test_without_segments_the_label_is_empty_and_no_data_is_no_sample():
    samples = of_monitor(Watched())
    assert samples["risk_target"] == {("",): 0.05}
    assert not samples.keys() & {"risk_observed", "label_coverage_ratio", "act_ratio"}


def test_an_alarm_shows_in_its_segment_alone():
    odd = 'say "hi"\\\n{é}'
    watched = busy_monitor("de", odd)
    watched.settle(2, right=300, wrong=200, segment=1)
    watched.settle(1, right=125, segment=1, kind=1)
    samples = of_monitor(watched)
    assert samples["alarms_total"] == samples["holding"] == {("de",): 0, (odd,): 1}
    assert {key for key, on in samples["risk_status"].items() if on} == {
        ("de", "within_target"),
        (odd, "above_target"),
    }
    assert {key for key, on in samples["phase"].items() if on} == {
        ("acting", "de"),
        ("alarm_hold", odd),
    }
    assert samples["relearn_progress_ratio"] == {("de",): 0, (odd,): 0.25}


@pytest.mark.parametrize(("options", "flagged"), [({}, 1), ({"missing_at_random": True}, 0)])
def test_missing_outcomes_are_flagged_unless_the_options_allow_for_them(options, flagged):
    watched = Watched(**options)
    watched.settle(3, right=400, missing=100)
    samples = of_monitor(watched)
    assert samples["label_coverage_ratio"] == {("",): 0.8}
    assert samples["outcomes_missing"] == {("",): flagged}


def test_a_refused_control_record_shows_by_its_offset():
    watched = busy_monitor()
    assert of_monitor(watched)["control_refused_offset"] == {(): -1}
    watched.log.append(b'{"type": "publish", "par')
    watched.log.operator(Hold)
    assert of_monitor(watched)["control_refused_offset"] == {(): watched.control.offset - 1}


def test_each_segment_adds_the_series_that_the_docs_state():
    def series(count):
        samples = of_monitor(busy_monitor(*(f"s{number}" for number in range(count))))
        return sum(map(len, samples.values()))

    page = (Path(__file__).parents[3] / "docs/metrics.md").read_text()
    assert f"Each segment adds {(series(50) - series(1)) / 49:g} series" in page


def test_held_cases_without_outcomes_are_no_fault_under_steering():
    watched = Watched(silence_means_correct=("allow",))
    watched.settle(kind=Kind.ACTED_SILENCE_IS_CORRECT, wrong=3, missing=300)
    watched.settle(kind=Kind.HELD, missing=40)
    reports = [RoleReport("monitor", status=s) for s in (watched.status, steered(watched.status))]
    assert [scrape(report)["outcomes_missing"]["",] for report in reports] == [1, 0]
