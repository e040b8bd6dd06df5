"""MAPIE's BinaryClassificationController on a history: precision is one less the error rate."""

import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController
from mapie.risk_control.fwer_control import FWERFixedSequenceTesting

SETTINGS = {
    "default": {},
    "fixed sequence": {"fwer_method": "fixed_sequence"},
    "5 starts": {"fwer_method": FWERFixedSequenceTesting(n_starts=5)},
    "20 starts": {"fwer_method": FWERFixedSequenceTesting(n_starts=20)},
    "split sequence": {"fwer_method": "split_fixed_sequence"},
}


def confidence_threshold(scores, correct, target, **options):
    """MAPIE acts where 1 - score is at least this. The cases must come in random order."""
    controller = BinaryClassificationController(
        lambda scores: np.c_[scores, 1 - scores],
        "precision",
        1 - target.max_risk,
        target.confidence,
        **options,
    )
    with warnings.catch_warnings(action="ignore"):
        if options.get("fwer_method") == "split_fixed_sequence":
            part = len(scores) // 5
            # A tenth of the default's steps, which is ten times faster and still one a threshold.
            betas = np.logspace(-25, 0, 100)
            controller.learn_fixed_sequence_order(scores[:part], correct[:part], betas, binary=True)
            scores, correct = scores[part:], correct[part:]
        controller.calibrate(scores, correct)
    return np.inf if controller.best_predict_param is None else controller.best_predict_param
