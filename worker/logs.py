"""Logging for the worker's processes. Evidence values and secrets are never logged."""

import logging

_LIBRARIES = ("aiokafka", "faust", "mode", "asyncio", "aiohttp")


def quiet_libraries() -> None:
    """They log each retry as an error; what matters of that reaches us as an exception."""
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.CRITICAL)


def configure_logging(process: str, level: str, log_format: str) -> None:
    logging.basicConfig(
        level=level.upper(), format=f"%(asctime)s %(levelname)s {process}: %(message)s", force=True
    )
    if level != "debug":
        quiet_libraries()
