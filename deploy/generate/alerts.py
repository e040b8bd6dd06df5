"""Every alert, once. Each has an entry in docs/runbook.md and a case in tests/deploy/."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deploy.generate.promql import score_distance, series

# What tells deployments apart. Outside Kubernetes `namespace` is absent, which does no harm.
APP = "namespace, app"
SEGMENT = f"{APP}, segment"


@dataclass(frozen=True)
class Alert:
    name: str
    severity: Literal["critical", "warning"]
    # It fires for each series that this has returned for `lasting`, whatever its value.
    query: str
    lasting: str
    summary: str


def _of_monitor(selector: str, by: str = SEGMENT) -> str:
    """Drops the instance and bridges a change of owner, so that an alert fires through one."""
    return f"max by ({by}) (max_over_time({selector}[2m]))"


def _increase(selector: str, within: str, by: str = APP) -> str:
    return f"sum by ({by}) (increase({selector}[{within}]))"


def _app_without(sign: str) -> str:
    """Remembers apps for a day, so that one is missed even when all its workers are gone."""
    known = f"group by ({APP}) (last_over_time({series('role_ready')}[1d]))"
    return f"{known}\nunless group by ({APP}) ({sign})"


def _label(name: str) -> str:
    # Not `$labels`, which some versions of Grafana take for an environment variable.
    return "{{ .Labels." + name + " }}"


def _departure(distance: Callable[[str], str], counter: str, daily_limit: str) -> str:
    """Far off for an hour, or clearly off for a day, which evens out the hours of the day."""
    return "\nor ".join(
        f"({distance(within)} > {limit}"
        f"\n  and {_increase(series(counter), within, SEGMENT)} >= 500)"
        for within, limit in (("1h", "0.4"), ("1d", daily_limit))
    )


def _score_distance(within: str) -> str:
    return score_distance(series("scores"), within, SEGMENT)


def _held_by_checks(within: str, by: str) -> str:
    held = _increase(series("checked", result="held"), within, by)
    return f"{held} / {_increase(series('checked'), within, by)}"


def _expected_held(within: str) -> str:
    expected = _increase(series("expected_holds"), within, SEGMENT)
    return f"{expected} / {_increase(series('checked'), within, SEGMENT)}"


def _hold_distance(within: str) -> str:
    return f"abs({_held_by_checks(within, SEGMENT)} - {_expected_held(within)})"


_MONITOR_IS_THERE = series("pending_cases")
_EVERY_SEGMENT_HOLDS = f"min by ({APP}) ({_of_monitor(series('holding'))}) == 1"
_ACTS = _increase(series("decisions", verdict="act"), "5m")
_HOLDS = _increase(series("decisions", verdict="hold"), "5m")
_SILENCE = series("outcome_silence_seconds")
_UNCOUNTED = _increase(series("outcomes", result="late|unmatched"), "1h", f"{APP}, result")
_DEAD = series("dead_letters")
_REFUSED = series("control_refused_offset")
_APPLIED = series("control_offset")

ALERTS = (
    Alert(
        "RiskAboveTarget",
        "critical",
        f"{_of_monitor(series('risk_status', status='above_target'))} == 1"
        # Steering answers an alarm by itself, and has its own two alerts for when it cannot.
        f"\nunless ({_of_monitor(series('error_budget'))}"
        f"\n  unless {_of_monitor(series('phase', phase='alarm_hold'))} == 1)",
        "0s",
        "the error rate is above its target",
    ),
    Alert(
        "DebtUnrepayable",
        "critical",
        f"{_of_monitor(series('debt_unrepayable'))} == 1"
        f"\nunless {_of_monitor(series('holds_over_capacity'))} == 1",
        "15m",
        "no cut-off can repay the errors made beyond the target",
    ),
    Alert(
        "HoldsOverCapacity",
        "critical",
        f"{_of_monitor(series('holds_over_capacity'))} == 1"
        # The limit binds steering alone, so the params' own holds can pass it.
        f"\nor ({_held_by_checks('1d', APP)} > {_of_monitor(series('max_hold_ratio'), APP)}"
        f"\n  and {_increase(series('checked'), '1d')} >= 500)",
        "15m",
        "keeping the target takes more holds than --max-hold-rate allows",
    ),
    Alert(
        "HoldingEverything",
        "critical",
        # The second half sees what the monitor cannot, such as evidence that is all stale.
        f"{_EVERY_SEGMENT_HOLDS}\nor ({_HOLDS} >= 100\n  and {_ACTS} == 0)",
        "5m",
        "every case is held",
    ),
    Alert(
        "SegmentHeld",
        "warning",
        # A segment too thin for a certificate may stay so for good, and is no incident.
        f"{_of_monitor(series('phase', phase='operator_hold|alarm_hold'))} == 1"
        f"\nunless on ({APP}) {_EVERY_SEGMENT_HOLDS}",
        "1h",
        "every case of this segment is held",
    ),
    Alert(
        "ModelWithoutParams",
        "warning",
        f"{_increase(series('holds', reason='unknown_model'), '5m')} > 0",
        "5m",
        "cases are held because their model has no params",
    ),
    Alert(
        "ScoresShifted",
        "warning",
        _departure(_score_distance, "scores", "0.2"),
        "15m",
        "the scores are unlike those of the params' history",
    ),
    Alert(
        "HoldRateShifted",
        "warning",
        # Two points, and half of the smaller of the history's shares held and acted on.
        _departure(_hold_distance, "checked", f"0.27 - abs({_expected_held('1d')} - 0.5) / 2"),
        "15m",
        "the params hold another share of cases than they did of their history",
    ),
    Alert(
        "RelearningStuck",
        "critical",
        f"{_of_monitor(series('relearn_stuck'))} == 1",
        "15m",
        "re-learning cannot succeed until someone steps in",
    ),
    Alert(
        "RelearningFailed",
        "warning",
        f"{_increase(series('relearn_attempts', result='failed'), '1h', SEGMENT)} > 0",
        "0s",
        "a re-learning attempt crashed",
    ),
    Alert(
        "AwaitingApproval",
        "warning",
        f"{_of_monitor(series('candidate_waiting'))} == 1",
        "5m",
        "re-learned params await approval",
    ),
    Alert(
        "OutcomesSilent",
        "critical",
        # Settling is overdue after a tenth of the outcome window, which can be many days.
        f"{_of_monitor(series('settling_overdue'), APP)} == 1"
        f"\nor {_of_monitor(_SILENCE, APP)} > 2 * 86400"
        f"\nor (max by ({APP}) ({series('counted', total='cases')} offset 2d) > 0"
        f"\n  and {_of_monitor(_MONITOR_IS_THERE, APP)}\n  unless {_of_monitor(_SILENCE, APP)})",
        "5m",
        "outcomes are not coming through, so the error rate is unknown",
    ),
    Alert(
        "OutcomesMissing",
        "warning",
        f"{_of_monitor(series('outcomes_missing'))} == 1"
        f"\nor {_of_monitor(series('label_coverage_ratio'))} == 0",
        "30m",
        "too many cases settle without an outcome",
    ),
    Alert(
        "OutcomesLate",
        "warning",
        f"({_UNCOUNTED} >= 10)\n> on ({APP}) group_left ()"
        f"\n0.01 * {_increase(series('outcomes'), '1h')}",
        "15m",
        f"over 1% of outcomes are {_label('result')} and do not count",
    ),
    Alert(
        "DeadLetters",
        "warning",
        f"{_increase(_DEAD, '15m', f'{APP}, topic')} > 0"
        # A new worker can meet bad records before its first scrape, which `increase` misses.
        f"\nor sum by ({APP}, topic) ({_DEAD} unless last_over_time({_DEAD}[1d] offset 15m)) > 0",
        "0s",
        f"bad records arrived on {_label('topic')}",
    ),
    Alert(
        "Lagging",
        "warning",
        f"sum by ({APP}, role) ({series('consumer_lag')}) > 1000"
        f"\nor max by ({APP}, role) ({series('role_stalled')}) == 1",
        "10m",
        f"the {_label('role')} role is not keeping up",
    ),
    Alert(
        "DecisionsSlow",
        "warning",
        f"histogram_quantile(0.99, sum by ({APP}, le) "
        f"(rate({series('decision_latency_seconds')}[5m]))) > 5",
        "10m",
        "over 1% of decisions take more than 5 s",
    ),
    Alert(
        "ParamsDiffer",
        "critical",
        f"max by ({APP}) (count by ({APP}, model) "
        f"(group by ({APP}, model, fingerprint) ({series('params_info')}))) > 1"
        # A hold changes no fingerprint, so a worker that missed one shows only in its offset.
        f"\nor min by ({APP}) ({_APPLIED})\n  < max by ({APP}) ({_APPLIED} offset 2m)",
        "3m",
        "workers disagree on the params or the holds in force",
    ),
    Alert(
        "ControlRefused",
        "warning",
        f"{_of_monitor(_REFUSED, APP)}\n> min by ({APP}) (min_over_time({_REFUSED}[1h]))",
        "0s",
        "a record in the control log was refused",
    ),
    Alert(
        "MonitorAbsent",
        "critical",
        f"{_app_without(_MONITOR_IS_THERE)}\nor absent_over_time({series('role_ready')}[1d])",
        "2m",
        "no monitor is watching the error rate",
    ),
    Alert(
        "DecidersAbsent",
        "critical",
        _app_without(f"{series('role_ready', role='decide')} == 1"),
        "2m",
        "no decider is ready, so cases get no decision",
    ),
    Alert(
        "JoinAbsent",
        "critical",
        _app_without(f"{series('role_ready', role='join')} == 1"),
        "10m",
        "no join is ready, so no outcome can raise the alarm",
    ),
    Alert(
        "RoleRestarting",
        "warning",
        f"{_increase(series('role_restarts'), '15m', f'{APP}, instance, role')} >= 3",
        "5m",
        f"the {_label('role')} role keeps restarting on {_label('instance')}",
    ),
)
