import pytest

from grounded_decision.errors import UserError
from grounded_decision.loop.records.settings import DAY_MS, Settings
from tests.support.control_log import ControlLog, policy
from worker.supervisor.start_checks import Setup, check_start
from worker.topics.names import Names


def start(log, params, *silent):
    settings = Settings(outcome_window_ms=DAY_MS, silence_means_correct=silent)
    check_start(
        Setup(roles=("monitor",), settings=settings, policies=(params,) * bool(params)),
        Names(),
        log.state,
    )


@pytest.mark.parametrize(("logged", "given"), [(None, policy()), (policy(), None)])
def test_a_silent_action_that_the_params_in_force_lack_is_refused(logged, given):
    start(ControlLog(logged), given, "allow")
    with pytest.raises(UserError, match="'Allow', but the actions of the params are 'allow'"):
        start(ControlLog(logged), given, "Allow")


def test_a_plain_restart_goes_ahead_when_later_params_lack_the_action():
    log = ControlLog(policy(), silence_means_correct=("refund",))
    start(log, policy(), "refund")
    with pytest.raises(UserError, match="'refund'"):
        start(log, policy(acts_below=0.3), "refund")
