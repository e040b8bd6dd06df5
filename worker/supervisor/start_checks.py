"""What a `run` asks for, and whether the state of its app allows that. Nothing here does I/O."""

from dataclasses import dataclass
from typing import Literal

from grounded_decision.errors import UserError
from grounded_decision.loop.control.options import check_silent_actions, unfit
from grounded_decision.loop.control.replacing import after_publishing, cold_params
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import encode_record
from grounded_decision.loop.records.settings import Settings
from grounded_decision.policy.models import Models
from grounded_decision.policy.policy import Policy
from worker.kafka.client.outbox import MAX_BATCH_BYTES
from worker.topics.control import publish_record
from worker.topics.inputs import check_shape
from worker.topics.names import LEDGER_PARTITIONS, Names


@dataclass(frozen=True, kw_only=True)
class Setup:
    roles: tuple[str, ...]
    settings: Settings
    policies: tuple[Policy, ...] = ()
    start_from: Literal["earliest", "latest"] | None = None
    shorten_outcome_window: bool = False
    partitions: int = 6
    ledger_partitions: int | None = None

    def new_policies(self, state: ControlState) -> list[Policy]:
        """The params to publish. A restart must not undo what the log has recorded since."""
        return [policy for policy in self.policies if policy.fingerprint not in state.history]

    def settings_in_force(self, state: ControlState) -> Settings:
        """Only a worker with the monitor role changes them."""
        return self.settings if "monitor" in self.roles else state.settings or self.settings


def check_start(setup: Setup, names: Names, state: ControlState) -> None:
    settings = setup.settings_in_force(state)
    if state.newer_format and (setup.new_policies(state) or settings != state.settings):
        unread = state.newer_format
        raise UserError(f"Control record {unread.offset} cannot be read: {unread.why}.")
    if "monitor" not in setup.roles and names.as_logged(state.topics) != names:
        raise UserError(
            f"The app {names.app} uses other topics than these. Name the same ones, choose "
            "another --app, or change them on a worker that has the monitor role."
        )
    shrinks = state.settings and settings.outcome_window_ms < state.settings.outcome_window_ms
    if shrinks and not setup.shorten_outcome_window:
        raise UserError(
            "--outcome-window is shorter than the one in force, so open cases would settle at "
            "once and for good. If you mean that, add --shorten-outcome-window."
        )
    ledger = state.topics.get(LEDGER_PARTITIONS)
    if ledger and setup.ledger_partitions not in (None, int(ledger)):
        raise UserError(
            f"The ledger of {names.app} has {ledger} partitions, which cannot change. "
            "Leave out --ledger-partitions, or start afresh under a new --app."
        )
    _check_params(setup, settings, state)


def _check_params(setup: Setup, settings: Settings, state: ControlState) -> None:
    new = setup.new_policies(state)
    models = _after_publishing(new, settings, state)
    if not (models or settings.max_risk):
        raise UserError(
            "There are no params yet. Give --params FILE from `learn`, or --max-risk to hold "
            "everything until the worker has certified params of its own."
        )
    for policy in models.policies.values() if models else ():
        if fault := unfit(policy, setup.settings) or unfit(policy, settings):
            replaced = "The params in force would have to be replaced"
            raise UserError(f"{'--params was refused' if policy in new else replaced}: {fault}.")
    logged = state.settings.silence_means_correct if state.settings else ()
    # A plain restart must not fail because later params lack an action. `status` reports that.
    if new or settings.silence_means_correct != logged:
        check_silent_actions(settings, models)
    if new or models is None or state.settings is None or settings.events != state.event_shape:
        check_shape(settings.events, models or cold_params(settings))


def _after_publishing(new: list[Policy], settings: Settings, state: ControlState) -> Models | None:
    """They are published one by one, so each must fit beside those in force at its turn."""
    models = state.models if state.in_force else None
    for policy in new:
        if len(encode_record(publish_record(policy, at_ms=0, by=""))) > MAX_BATCH_BYTES:
            raise UserError("--params was refused: it does not fit in a Kafka message of 1 MB.")
        try:
            models = after_publishing(models, policy, settings)
        except UserError as error:
            raise UserError(f"--params was refused: {error}.") from None
    return models
