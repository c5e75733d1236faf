"""Labelling untagged messages with existing topics, on request."""
