"""Act on a model's proposals only as far as a certified error rate allows."""
