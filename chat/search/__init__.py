"""Full-text search of messages, in any writing system."""
