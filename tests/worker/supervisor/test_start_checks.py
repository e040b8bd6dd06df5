import pytest

from grounded_decision.errors import UserError
from grounded_decision.loop.records.settings import DAY_MS, Settings
from tests.support.control_log import ControlLog, policy
from tests.support.events import model_params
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


def test_params_that_cannot_stand_beside_those_in_force_are_refused():
    log = ControlLog(model_params("v1", cap=100))
    start(log, model_params("v2", cap=200))
    start(log, model_params("v1"))
    with pytest.raises(UserError, match=r"--params was refused: .* differ in --weight-by"):
        start(log, model_params("v2"))
