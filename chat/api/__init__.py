"""The HTTP API and the WebSocket consumers. Each parses its input and calls an action."""
