"""What the embedded host and the Kafka host share."""
