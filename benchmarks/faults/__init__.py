"""Long runs on Apache Kafka: under faults, with a large state, and for a long time."""
