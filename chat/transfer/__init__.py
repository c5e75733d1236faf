"""Importing and exporting the stream."""
