"""The worker beside other Python stream processors, on Apache Kafka."""
