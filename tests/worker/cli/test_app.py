import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from grounded_decision.history import write_history
from grounded_decision.simulate import simulate
from worker.cli.app import app

PROGRAM = [sys.executable, "-m", "worker"]
COMMANDS = [name for name in app if not name.startswith("-")]


def test_no_help_page_imports_anything_heavy():
    script = f"""
import sys
from worker.cli.app import run_command
for arguments in [[], *([name] for name in {COMMANDS})]:
    assert run_command([*arguments, "--help"]) == 0
    heavy = {{"faust", "aiokafka", "numpy", "polars", "matplotlib"}} & set(sys.modules)
    assert not heavy, (arguments, heavy)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_commands_help_has_its_whole_description(cli):
    assert "Exits with 2" in cli("learn --help").out


def test_the_version(cli):
    assert cli("--version").out.strip() == version("grounded-decision")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lern", 'Did you mean "learn"'),
        ("learn h.csv", "--max-risk"),
        ("learn h.csv --max-risk 5", "such as 0.05, 5% or 10bp"),
        ("learn h.csv --max-risk 1e-300", "The smallest share is 0.0000001%"),
        ("learn h.csv --max-risk nan", "such as 0.05, 5% or 10bp"),
        ("learn h.csv --max-risk 0.05 --max-risk 0.5", "multiple times"),
        ("learn h.csv --max-risk 0.05 --cluster ring", "Unknown option"),
        ("learn h.csv --max-risk 0.05 --columns risk", "FIELD=COLUMN"),
        ("learn h.csv --max-risk 0.05", "Cannot read h.csv"),
        ("replay h.csv --outcome-window 30", "not a duration"),
        ("explain [bold]p.json", "[bold]p.json"),
    ],
)
def test_a_mistake_gets_one_message_and_status_1(cli, line, message):
    status, out, err = cli(line)
    assert (status, out, err.count("Error: ")) == (1, "", 1)
    assert message in err


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_a_closed_pipe_and_ctrl_c_are_quiet(cli, ending):
    write_history(simulate(3000), "h.csv")
    cli("learn h.csv --max-risk 0.05")
    command = [*PROGRAM, "decide", "h.csv", "--params", "params.json"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run started in the background would pass on its own deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"verdict" in process.stdout.readline()
        if ending == signal.SIGINT:
            process.send_signal(ending)
            process.stdout.read()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 128 + ending)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_lost_to_a_full_disk_is_an_error(cli):
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run([*PROGRAM, "--version"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"Error: No space left on device.\n")
