"""Options from GROUNDED_DECISION_* variables and from a TOML file.

One file and one environment serve every command, so a command passes over what is meant for
another. What no command knows is reported: a misspelt limit must not become no limit.
"""

import difflib
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import App, ArgumentCollection
from cyclopts.argument import update_argument_collection
from cyclopts.config import Env

from grounded_decision.errors import UserError

PREFIX = "GROUNDED_DECISION_"
# Loose enough to take in a misspelt prefix.
_OURS = re.compile(r"GROUNDED[-_]?DE[A-Z]+[-_]+(.+)", re.IGNORECASE)
# The test suite's settings, and what Kubernetes injects for a Service named after this program.
_NOT_AN_OPTION = re.compile(r"test-.*|(.+-)?(service-(host|port).*|port(-\d+-.+)?)")


@dataclass(frozen=True)
class ConfigSource:
    """A cyclopts config source. Variables win over the file, a command's table over its top."""

    root: App
    file: Path | None

    def __call__(self, app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
        if not commands:
            return
        own = _option_names(arguments)
        self._check_variables(own | {"config"})
        Env(PREFIX, command=False)(app, commands, arguments)
        if self.file is None:
            return
        shared, tables = self._read(self.file)
        if not shared.keys() <= own:
            _refuse_unknown(shared, _options_under(self.root), f"{self.file}: no command has")
        for command, table in tables.items():
            known = _options_under(self.root[command])
            _refuse_unknown(table, known, f"{self.file}: `{command}` does not have")
        values = shared | tables.get(commands[0], {})
        update_argument_collection(
            {key: value for key, value in values.items() if key in own},
            str(self.file),
            arguments,
            root_keys=(),
            allow_unknown=False,
        )

    def _read(self, file: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """The options for all commands, and the tables named after one command."""
        try:
            document = tomllib.loads(file.read_text("utf-8-sig"))
        except OSError as error:
            raise UserError(f"Cannot read {file}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise UserError(f"{file} is not valid TOML: {error}.") from error
        tables = {
            key: _options(document.pop(key), file)
            for key in list(document)
            if key in self.root and isinstance(document[key], dict)
        }
        return _options(document, file), tables

    def _check_variables(self, own: set[str]) -> None:
        variables = {
            name: _spelling(match[1]) for name in os.environ if (match := _OURS.fullmatch(name))
        }
        known: set[str] = set()
        for name, option in variables.items():
            if name == _variable(option) and (option in own or _NOT_AN_OPTION.fullmatch(option)):
                continue
            known = known or _options_under(self.root) | {"config"}
            close = difflib.get_close_matches(option, known, n=1, cutoff=0.75)
            if not close:
                print(f"Warning: {name} is not an option of any command.", file=sys.stderr)
            elif name != _variable(close[0]):
                raise UserError(f"{name} is not an option. Did you mean {_variable(close[0])}?")


def _spelling(key: str) -> str:
    return key.lower().replace("_", "-")


def _variable(option: str) -> str:
    return PREFIX + option.upper().replace("-", "_")


def _options(table: dict[str, Any], file: Path) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in table.items():
        if _spelling(key) in options:
            raise UserError(f"{file} sets {_spelling(key)} twice.")
        is_mapping = isinstance(value, dict)
        options[_spelling(key)] = [f"{k}={v}" for k, v in value.items()] if is_mapping else value
    return options


def _option_names(arguments: ArgumentCollection) -> set[str]:
    return {name[2:] for argument in arguments for name in argument.names if name.startswith("--")}


def _commands_under(app: App) -> Iterator[App]:
    if app.default_command:
        yield app
    for name in app:
        if not name.startswith("-"):
            yield from _commands_under(app[name])


def _options_under(app: App) -> set[str]:
    """This imports the commands, which is why their modules keep heavy imports in functions."""
    return {
        name
        for command in _commands_under(app)
        for name in _option_names(command.assemble_argument_collection())
    }


def _refuse_unknown(options: dict[str, Any], known: set[str], complaint: str) -> None:
    for key in options:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UserError(f"{complaint} the option {key!r}.{hint}")
