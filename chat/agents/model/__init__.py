"""The driver for OpenAI-compatible chat endpoints."""
