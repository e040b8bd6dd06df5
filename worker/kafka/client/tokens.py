"""OAuth tokens, from a function of the user's."""

import asyncio
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TextIO

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError

from grounded_decision.errors import UserError

_FORMS = "file.py:function or module:function"
_in_provider = ContextVar("in_provider", default=False)


class NoTokenError(AuthenticationFailedError):  # type: ignore[misc]
    """A Kafka error, because any other would end aiokafka's background tasks in silence."""


@cache
def load_provider(name: str) -> Callable[[], Any]:
    place, _, function = name.rpartition(":")
    try:
        with _printing_to_stderr():
            provider: Callable[[], Any] = (
                getattr(_import_file(place), function)
                if place.endswith(".py")
                else pkgutil.resolve_name(name)
            )
    except (Exception, SystemExit) as error:
        plain = isinstance(error, ImportError | AttributeError | FileNotFoundError)
        raise UserError(
            f"Cannot load --sasl-token-provider: {error if plain else type(error).__name__}. "
            f"Write it as {_FORMS}."
        ) from None
    if not callable(provider):
        raise UserError(f"--sasl-token-provider {name} is not a function. Write {_FORMS}.")
    return provider


def _import_file(path: str) -> object:
    """Under a name of our own, since the file's may be that of another module, such as ours."""
    spec = importlib.util.spec_from_file_location("_token_provider", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Asks anew for each connection, so an expired session is followed by a fresh token."""

    def __init__(self, source: str, provider: Callable[[], Any]) -> None:
        self._source, self._provider = source, provider

    async def token(self) -> str:
        try:
            with _printing_to_stderr():
                token = await asyncio.to_thread(self._provider)
                if inspect.isawaitable(token):
                    token = await token
        except UserError as error:
            raise NoTokenError(f"{self._source} {error}") from None
        except (Exception, SystemExit) as error:
            # Only its type: the text of a failed request for a token can hold a client secret.
            raise NoTokenError(f"{self._source} raised {type(error).__name__}") from None
        if not (isinstance(token, str) and token.strip()):
            raise NoTokenError(f"{self._source} must return the token alone, as a str")
        return token.strip()


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Keeps `--json` clean. `redirect_stdout` would also take what other tasks print meanwhile."""
    if not isinstance(sys.stdout, _Stdout):
        sys.stdout = _Stdout(sys.stdout)
    mark = _in_provider.set(True)
    try:
        yield
    finally:
        _in_provider.reset(mark)


class _Stdout:
    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if _in_provider.get() else self._stdout, name)
