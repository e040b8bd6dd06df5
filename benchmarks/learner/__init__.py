"""The learner's guarantee, power and speed."""
