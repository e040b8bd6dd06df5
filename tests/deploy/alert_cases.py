"""Series for the alerts' tests. A sample is a minute, and things break after minute 10."""

from dataclasses import dataclass, field

TURNS_ON, TURNS_OFF, ENDS = "0x10 1x90", "1x10 0x90", "1x10 stale"
ON, OFF = "1x100", "0x100"
QUARTILE = 'scores_total{quartile="%d",segment="de"}'
EXPECTED_HOLDS = 'expected_holds_total{segment="de"}'
PASSED, HELD = (f'checked_total{{result="{result}",segment="de"}}' for result in ("passed", "held"))


def worker(instance):
    return {
        **{
            f'role_ready{{role="{role}",instance="{instance}"}}': ON
            for role in ("decide", "join", "monitor")
        },
        f'params_info{{fingerprint="old",instance="{instance}"}}': ON,
        f'params_info{{fingerprint="beside",model="v2",instance="{instance}"}}': ON,
        f'control_offset{{instance="{instance}"}}': "7x100",
        f'role_restarts_total{{role="join",instance="{instance}"}}': OFF,
    }


# Two workers, of which `a` owns the monitor, and two segments, of which `thin` has no certificate.
HEALTHY = {
    **worker("a"),
    **worker("b"),
    'decisions_total{verdict="act"}': "0+900x100",
    'decisions_total{verdict="hold"}': "0+100x100",
    'holds_total{reason="unknown_model"}': "3x100",
    'outcomes_total{result="correct"}': "0+1000x100",
    'outcomes_total{result="late"}': "0+2x100",
    'dead_letters_total{topic="evidence"}': OFF,
    'consumer_lag{role="join",topic="outcomes",instance="a"}': "300x100",
    'consumer_lag{role="join",topic="outcomes",instance="b"}': "300x100",
    'role_stalled{role="decide"}': OFF,
    'decision_latency_seconds_bucket{le="5.0"}': "0+1000x100",
    'decision_latency_seconds_bucket{le="15.0"}': "0+1000x100",
    'decision_latency_seconds_bucket{le="+Inf"}': "0+1000x100",
    'pending_cases{instance="a"}': "500x100",
    'control_refused_offset{instance="a"}': "3x100",
    "settling_overdue{}": OFF,
    "outcome_silence_seconds{}": "2x100",
    'risk_status{status="above_target",segment="de",instance="a"}': OFF,
    'risk_status{status="within_target",segment="de",instance="a"}': ON,
    'holding{segment="de"}': OFF,
    'holding{segment="thin"}': ON,
    'phase{phase="no_certificate",segment="thin"}': ON,
    'phase{phase="operator_hold",segment="de"}': OFF,
    'relearn_stuck{segment="de"}': OFF,
    'relearn_attempts_total{result="failed",segment="de",instance="a"}': "2x100",
    'relearn_attempts_total{result="uncertified",segment="thin"}': "0+1x100",
    'candidate_waiting{segment="de"}': OFF,
    'outcomes_missing{segment="de"}': OFF,
    'label_coverage_ratio{segment="de"}': "0.6x100",
    **{QUARTILE % n: f"0+{rate}x100" for n, rate in enumerate((200, 220, 230, 250), start=1)},
    PASSED: "0+880x100",
    HELD: "0+120x100",
    EXPECTED_HOLDS: "0+100x100",
    'debt_unrepayable{segment="de"}': OFF,
    'holds_over_capacity{segment="de"}': OFF,
    "max_hold_ratio{}": "0.3x100",
}
ALL_GONE = dict.fromkeys(HEALTHY, "") | {
    name: ENDS for name in HEALTHY if name.startswith(("role_ready", "pending_cases"))
}
ALARM = 'risk_status{status="above_target",segment="de",instance="a"}'
DE = {"segment": "de"}
STEERED = {'error_budget{segment="de"}': "40-1x100"}


@dataclass
class Case:
    alert: str
    story: str
    changes: dict
    # The last minute of silence, and minutes at which it fires.
    silent: int
    firing: list
    labels: dict = field(default_factory=dict)


CASES = [
    Case("RiskAboveTarget", "an alarm", {ALARM: TURNS_ON}, 10, [11], DE),
    Case(
        "RiskAboveTarget",
        "no segments, and the monitor moves in the alarm",
        {
            'risk_status{status="above_target",instance="a"}': "0x10 1x4 stale",
            'risk_status{status="above_target",instance="b"}': "_x17 1x20",
        },
        10,
        [11, 15, 16, 17, 20],
    ),
    Case(
        "RiskAboveTarget",
        "steered, but the alarm holds",
        STEERED | {ALARM: TURNS_ON, 'phase{phase="alarm_hold",segment="de"}': TURNS_ON},
        10,
        [11],
        DE,
    ),
    Case(
        "DebtUnrepayable", "a collapse", {'debt_unrepayable{segment="de"}': TURNS_ON}, 25, [26], DE
    ),
    Case(
        "HoldsOverCapacity",
        "steering is at the limit",
        {'holds_over_capacity{segment="de"}': TURNS_ON},
        25,
        [26],
        DE,
    ),
    Case(
        "HoldsOverCapacity",
        "the params alone hold too many",
        {PASSED: "0+900x10 9100+100x90", HELD: "0+100x10 1900+900x90"},
        27,
        [30],
    ),
    Case("HoldingEverything", "no segment acts", {'holding{segment="de"}': TURNS_ON}, 15, [16]),
    Case(
        "HoldingEverything",
        "the gate holds each case",
        {'decisions_total{verdict="act"}': "0+900x10 9000x90"},
        18,
        [20],
    ),
    Case(
        "SegmentHeld",
        "a forgotten hold",
        {
            'phase{phase="operator_hold",segment="de"}': TURNS_ON,
            'holding{segment="de"}': TURNS_ON,
            'holding{segment="fr"}': OFF,
        },
        70,
        [71],
        DE,
    ),
    Case(
        "ScoresShifted",
        "the model gives one score to all",
        {QUARTILE % 1: "0+200x10 2900+900x90"}
        | {QUARTILE % n: "0+230x10 2300x90" for n in (2, 3, 4)},
        25,
        [32],
        DE,
    ),
    Case(
        "HoldRateShifted",
        "twice as many are held",
        {PASSED: "0+900x10 9800+800x90", HELD: "0+100x10 1200+200x90"},
        45,
        [52],
        DE,
    ),
    Case(
        "HoldRateShifted",
        "none is held any more",
        {PASSED: "0+900x10 10000+1000x90", HELD: "0+100x10 1000x90"},
        45,
        [52],
        DE,
    ),
    Case("RelearningStuck", "stuck", {'relearn_stuck{segment="de"}': TURNS_ON}, 25, [26], DE),
    Case(
        "RelearningFailed",
        "a crash",
        {'relearn_attempts_total{result="failed",segment="de",instance="a"}': "2x10 3x90"},
        10,
        [11],
        DE,
    ),
    Case("AwaitingApproval", "waits", {'candidate_waiting{segment="de"}': TURNS_ON}, 15, [16], DE),
    Case("OutcomesSilent", "nothing settles", {"settling_overdue{}": TURNS_ON}, 15, [16]),
    Case(
        "OutcomesSilent",
        "two days of silence in a long window",
        {"outcome_silence_seconds{}": f"{2 * 86400 - 600}+60x100"},
        15,
        [16],
    ),
    Case(
        "OutcomesSilent",
        "no outcome ever",
        {
            "outcome_silence_seconds{}": "",
            'counted{total="cases"}': "0x10 1+1x3000",
            'pending_cases{instance="a"}': "1x3000",
        },
        2880 + 15,
        [2880 + 16],
    ),
    Case("OutcomesMissing", "too many", {'outcomes_missing{segment="de"}': TURNS_ON}, 40, [41], DE),
    Case("OutcomesMissing", "all", {'label_coverage_ratio{segment="de"}': TURNS_OFF}, 41, [43], DE),
    Case(
        "OutcomesLate",
        "late",
        {'outcomes_total{result="late"}': "0x10 200+200x90"},
        25,
        [26],
        {"result": "late"},
    ),
    Case(
        "OutcomesLate",
        "unmatched",
        {'outcomes_total{result="unmatched"}': "0x10 200+200x90"},
        25,
        [26],
        {"result": "unmatched"},
    ),
    Case(
        "DeadLetters",
        "the very first",
        {'dead_letters_total{topic="evidence"}': "0x30 1x70"},
        30,
        [31],
        {"topic": "evidence"},
    ),
    Case(
        "DeadLetters",
        "before a new worker's first scrape",
        {'dead_letters_total{topic="outcomes",instance="c"}': "_x11 40x90"},
        10,
        [11],
        {"topic": "outcomes"},
    ),
    Case(
        "Lagging",
        "two workers' lag adds up",
        {'consumer_lag{role="join",topic="outcomes",instance="b"}': "300x10 800x90"},
        20,
        [21],
        {"role": "join"},
    ),
    Case(
        "Lagging",
        "a stall at low volume",
        {'role_stalled{role="decide"}': TURNS_ON},
        20,
        [21],
        {"role": "decide"},
    ),
    Case(
        "DecisionsSlow",
        "one in five is slow",
        {'decision_latency_seconds_bucket{le="5.0"}': "0+1000x10 10800+800x90"},
        20,
        [21],
    ),
    Case(
        "ModelWithoutParams",
        "a model is released before its params",
        {'holds_total{reason="unknown_model"}': "3x10 4+1x90"},
        15,
        [16],
    ),
    Case(
        "ParamsDiffer",
        "one worker misses a promotion",
        {
            'params_info{fingerprint="old",instance="a"}': ENDS,
            'params_info{fingerprint="new",instance="a"}': "_x11 1x90",
        },
        13,
        [14],
    ),
    Case(
        "ParamsDiffer",
        "one worker misses a hold",
        {'control_offset{instance="a"}': "7x10 8x90"},
        15,
        [16],
    ),
    Case(
        "ControlRefused",
        "refused while the monitor moves",
        {
            'control_refused_offset{instance="a"}': "-1x9 stale",
            'control_refused_offset{instance="b"}': "_x11 0x90",
        },
        10,
        [11],
    ),
    Case("MonitorAbsent", "only standbys", {'pending_cases{instance="a"}': ENDS}, 12, [13]),
    Case("MonitorAbsent", "every worker is gone", ALL_GONE, 12, [13, 90]),
    Case(
        "DecidersAbsent",
        "one is gone, then the other is not ready",
        {
            'role_ready{role="decide",instance="a"}': "1x3 stale",
            'role_ready{role="decide",instance="b"}': TURNS_OFF,
        },
        12,
        [13],
    ),
    Case("JoinAbsent", "every worker is gone", ALL_GONE, 20, [21]),
    Case(
        "RoleRestarting",
        "once a minute",
        {'role_restarts_total{role="join",instance="b"}': "0x10 1+1x90"},
        16,
        [19],
        {"role": "join", "instance": "b"},
    ),
]
