"""Receiving a user message: its tags, its controls and its first turn."""
