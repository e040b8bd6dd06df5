"""The monitor role's logic: the bounds, the alarm and the status."""
