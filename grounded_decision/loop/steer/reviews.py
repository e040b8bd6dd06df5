"""Whether the outcomes of held cases can be believed.

A declined payment gets no chargeback, and a hurried reviewer agrees with the model. Either way held
cases look right, and believing that would open the cut-off on the very cases that are wrong.
"""

from grounded_decision.cases.table import Floats

# With fewer errors expected, their absence may be chance.
_FEWEST_ERRORS = 5


def are_credible(compared: Floats) -> bool:
    """`compared` has by rung the errors and outcomes of acts, and then those of held cases."""
    act_errors, act_outcomes, hold_errors, hold_outcomes = compared.reshape(4, -1)
    expected = hold_outcomes @ (act_errors / (act_outcomes + 5))
    return bool(expected < _FEWEST_ERRORS or hold_errors.sum() > expected / 4)
