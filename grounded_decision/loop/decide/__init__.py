"""The decide role's logic."""
