"""Connecting to Kafka, reading and writing."""
