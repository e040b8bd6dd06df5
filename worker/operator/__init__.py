"""What the commands that talk only to Kafka do."""
