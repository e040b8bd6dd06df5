"""The `grounded-decision` command, one module for each command."""
