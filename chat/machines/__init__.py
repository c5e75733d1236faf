"""Distributing work across machines, which requires PostgreSQL."""
