"""Diagnostic checks of a home and of its configured agents, channels and backends."""
