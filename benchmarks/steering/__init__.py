"""Steering under drift, beside its alternatives, and what it costs."""
