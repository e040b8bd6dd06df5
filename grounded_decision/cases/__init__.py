"""The schema of a case, and the table that holds many."""
