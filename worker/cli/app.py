"""The `grounded-decision` command. A command's module is imported only when it is needed."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from grounded_decision.errors import UserError
from worker.cli.config import PREFIX, ConfigSource

# By section of the help page: each command's module and summary.
_COMMANDS = {
    "Try it": {
        "demo": ("demo", "Run the whole loop on an embedded broker, with a live view."),
        "simulate": ("simulate", "Write a synthetic fraud history."),
    },
    "Work with files": {
        "learn": ("learn", "Certify settings from a history of decisions."),
        "explain": ("explain", "Say in plain words what a params file certifies."),
        "decide": ("decide", "Decide the cases in a file and print JSON Lines."),
        "replay": ("replay", "Backtest the whole loop on a history."),
    },
    "Run on Kafka": {
        "run": ("run", "Start the worker."),
        "feed": ("feed", "Play a history into the topics."),
        "status": ("status", "Show the params, state, bounds, label coverage and lag."),
        "doctor": ("doctor", "Check the connection, permissions and topics."),
        "export": ("export", "Write the settled cases as a history."),
        "dead-letters": ("dead_letters", "Work with the records that could not be read."),
    },
    "Control the worker": {
        "params": ("params", "List, publish, approve or roll back params."),
        "hold": ("controls", "Hold every decision."),
        "resume": ("controls", "End a hold or clear an alarm."),
        "relearn": ("controls", "Start learning from the cases decided from now on."),
        "retire-source": ("controls", "Stop waiting for a source of heartbeats."),
    },
}


def _version() -> str:
    from importlib.metadata import version

    return version("grounded-decision")


app = App(
    name="grounded-decision",
    help="Automate a model's decisions under a certified error rate.",
    help_epilogue=f"Options can also come from {PREFIX}<OPTION> variables or from --config.",
    help_format="plaintext",
    version=_version,
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_int_as_exit_code_else_zero",
)
for _place, (_title, _section) in enumerate(_COMMANDS.items()):
    _group = Group(_title, sort_key=_place)
    for _order, (_name, (_module, _summary)) in enumerate(_section.items()):
        _target = f"worker.cli.{_module}:{_name.replace('-', '_')}"
        app.command(_target, name=_name, help=_summary, group=_group, sort_key=_order)

_GENERAL = Group("General", sort_key=len(_COMMANDS))
for _flag in ("--help", "--version"):
    app[_flag].group = app.meta[_flag].group = _GENERAL


@app.meta.default
def _with_settings(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    config: Annotated[
        Path | None,
        Parameter(env_var=f"{PREFIX}CONFIG", group=_GENERAL, help="A TOML file of options."),
    ] = None,
) -> object:
    app.config = ConfigSource(app, config)
    return app(tokens)


def run_command(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit status."""
    try:
        # A command's own help page has its whole docstring, which the summary would replace.
        name = next((word for word in arguments if word in app and not word.startswith("-")), None)
        if name and app[name].default_command:
            app[name].help = None
        status: int = app.meta(arguments)
        sys.stdout.flush()
    except (CycloptsError, UserError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        # Python flushes again at exit, which would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            return 128 + signal.SIGPIPE
        print(f"Error: {error.strerror}.", file=sys.stderr)
        return 1
    finally:
        app.config = None
    return status


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name from a user's file must not crash a terminal that cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A large history is many small objects and few cycles, which Python would look for too often.
    gc.set_threshold(200_000, 10, 10)
    sys.exit(run_command(sys.argv[1:]))
