"""Delivers the change feed to WebSocket clients."""
