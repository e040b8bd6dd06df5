"""The checks, and the params and targets that set them."""
