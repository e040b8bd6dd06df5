"""Logging for the worker's processes. Evidence values and secrets are never logged."""

import json
import logging
import sys
from datetime import UTC, datetime

_OURS = ("worker", "grounded_decision", "__main__")
_LIBRARIES = ("aiokafka", "faust", "mode", "asyncio", "aiohttp", "httpx", "httpx2")
# So that a user's text cannot start a line of its own, or steer a terminal.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 8232, 8233)}


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return super().formatMessage(record).translate(_ESCAPES)


class _Json(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._process,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def quiet_libraries() -> None:
    """They log each retry as an error; what matters of that reaches us as an exception."""
    debugging = logging.getLogger().isEnabledFor(logging.DEBUG)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.INFO if debugging else logging.CRITICAL)


def logs_are_json() -> bool:
    return any(isinstance(handler.formatter, _Json) for handler in logging.getLogger().handlers)


def configure_logging(process: str, level: str, log_format: str) -> None:
    handler = logging.StreamHandler()
    text = _Text(f"%(asctime)s %(levelname)s {process}: %(message)s")
    handler.setFormatter(_Json(process) if log_format == "json" else text)
    handler.addFilter(_is_safe)
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: logging.getLogger(__name__).error("Crashed.", exc_info=error)
    quiet_libraries()


def _is_safe(record: logging.LogRecord) -> bool:
    """At DEBUG, libraries print whole requests, with their passwords, tokens and records."""
    return record.levelno > logging.DEBUG or record.name.partition(".")[0] in _OURS
