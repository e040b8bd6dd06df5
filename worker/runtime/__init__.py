"""What runs a role: the batch loop, ownership of partitions and the commit."""
