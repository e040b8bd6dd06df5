"""The logic of the three roles: batches and a time in, batches out. No I/O and no clock."""
