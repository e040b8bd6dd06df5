"""Every sentence for people, made from data."""
