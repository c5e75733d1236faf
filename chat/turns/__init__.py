"""Turns and their approvals, and the routing of a message to a session."""
