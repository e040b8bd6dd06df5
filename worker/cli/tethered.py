"""Runs the command that its parent sends, and ends when the parent does, however that ends."""

import sys

from worker.cli.app import run_command
from worker.runtime.processes import receive_orders

if __name__ == "__main__":
    sys.exit(run_command(receive_orders()))
