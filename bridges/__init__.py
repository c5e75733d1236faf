"""Connections to chat platforms."""
