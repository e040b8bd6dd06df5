"""Seeded experiments on the alarm and on re-learning. docs/monitoring.md gives the commands."""
