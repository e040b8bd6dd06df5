"""Comparing histories."""


def contents(history):
    """Everything in a history as plain lists, with None for absent evidence."""
    cases = history.cases
    return {
        "case_ids": cases.case_ids.tolist(),
        "actions": cases.actions.tolist(),
        "evidence": [[None if v != v else v for v in row] for row in cases.evidence.tolist()],
        "fields": {name: column.tolist() for name, column in cases.fields.items()},
        "action_was_correct": history.action_was_correct.tolist(),
        "was_acted_on": history.was_acted_on.tolist(),
        "timestamp_ms": history.timestamp_ms.tolist(),
        "outcome_at_ms": history.outcome_at_ms.tolist(),
    }
