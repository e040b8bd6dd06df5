"""Writes the dashboard, the alert rules and the table of metrics: `python -m deploy.generate`."""

import warnings

# The SDK prefers its v2 dashboards, but the classic model is the one that older Grafanas load too.
warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
