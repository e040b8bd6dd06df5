"""The control log's records, and the state that they add up to."""
