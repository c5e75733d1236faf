"""Tickets: units of work, each with its own worker session and directory."""
