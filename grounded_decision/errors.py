"""The one kind of error that is shown to users without a traceback."""


class UserError(ValueError):
    """Bad input or set-up. The message names the cause and, where there is one, the remedy."""
