"""Daphne, with limits on request bodies and WebSocket frames."""
