"""Records behind a Schema Registry."""
