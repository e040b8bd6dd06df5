"""The errors that are shown to users without a traceback."""


class UserError(ValueError):
    """Bad input or set-up. The message names the cause and, where there is one, the remedy."""


class NewerFormatError(UserError):
    """Stored by a later release. Never mended by discarding it."""
