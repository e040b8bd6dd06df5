"""An earlier release's code, taken from git, for the commands that tests start.

With GROUNDED_DECISION_TEST_RELEASE=COMMIT, every deployment runs that commit. That shows
whether a test fails without its fix.
"""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

FORMAT_1 = "463705f"


@functools.cache
def source_of(commit):
    folder = Path(tempfile.mkdtemp(prefix=f"grounded-decision-{commit}-"))
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def release_environment(commit=None):
    """Under which `python -P -m worker` is that commit's. None is the checkout's."""
    commit = commit or os.environ.get("GROUNDED_DECISION_TEST_RELEASE")
    return os.environ | ({"PYTHONPATH": str(source_of(commit))} if commit else {})
