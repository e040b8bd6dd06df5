from cyclopts import App

from grounded_decision.loop.records.settings import DAY_MS, YEAR_MS, Settings
from worker.cli.monitor_options import MonitorOptions


def parse(line):
    def command(*, monitor: MonitorOptions):
        pass

    return App(default_command=command).parse_args(line)[1].kwargs["monitor"].settings()


def test_the_defaults_are_those_of_the_settings():
    assert parse("--outcome-window 1d") == Settings(outcome_window_ms=DAY_MS)


def test_every_option_reaches_the_settings():
    assert parse(
        "--outcome-window 2d --max-risk 2% --confidence 0.9 --silence-means-correct 'pay, allow' "
        "--missing-at-random --audit-rate 0.1 --errors-may-reverse --false-alarm-every 1y "
        "--alarm window --window 50 --cluster-size 3 --on-alarm continue --relearn-every 7d "
        "--promote manual"
    ) == Settings(
        outcome_window_ms=2 * DAY_MS,
        max_risk=0.02,
        confidence=0.9,
        silence_means_correct=("allow", "pay"),
        missing_at_random=True,
        audit_rate=0.1,
        errors_may_reverse=True,
        false_alarm_every_ms=YEAR_MS,
        alarm="window",
        window=50,
        cluster_size=3,
        on_alarm="continue",
        relearn_every_ms=7 * DAY_MS,
        promote="manual",
    )
    assert not parse("--outcome-window 2d --relearn off").relearn
