"""Re-learning: when an attempt is due, its sample, and its steps."""
