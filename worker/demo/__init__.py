"""The whole loop in a minute: a broker, the real worker, traffic, and a view of what happens."""
